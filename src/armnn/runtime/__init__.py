"""Loads optimized networks and runs them."""

from armnn.runtime.network import LoadedNetwork
from armnn.runtime.profiling import Profile, ProfileEvent
from armnn.runtime.runtime import Runtime
from armnn.runtime.session import Session

__all__ = ["LoadedNetwork", "Profile", "ProfileEvent", "Runtime", "Session"]
