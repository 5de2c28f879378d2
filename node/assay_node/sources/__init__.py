"""Live sources: databases, MQTT topics and OPC UA servers that feed a data set."""
