"""The protocol for custom data sets, with any number of writers and pages."""

from writerbench_protocols.definitions.protocol import Protocol

CUSTOM_PROTOCOL = Protocol("custom", "Own data", criteria=None)
