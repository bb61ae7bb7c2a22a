"""A service for a child process, which runs whatever code a test sends."""

import logging
import os
import threading

import armnn
from armnn.plugins.processes.service import Service


class Evaluator(Service):
    def run(self, code, *given):
        modules = {"armnn": armnn, "logging": logging, "os": os, "threading": threading}
        exec(code, names := {"self": self, "given": given, **modules})
        return names.get("result")
