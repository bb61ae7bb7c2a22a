"""The folder that `armnn exec` puts on the import path. It holds nothing but the hook."""
