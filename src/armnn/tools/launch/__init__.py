"""`armnn exec`: starts a program whose engines are replaced by drop-ins as it imports them.

`environment` leads every interpreter to the hook in `startup/`. Without a report or tuning, the
program then takes this process's place. Otherwise `supervisor` waits for it.
"""
