"""The service: a privileged supervisor and an unprivileged worker, which exchange the messages in `messages.py`."""
