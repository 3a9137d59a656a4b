"""The privileged part of the service: it reads the secrets, empties the inbox, repairs drift and runs the worker."""
