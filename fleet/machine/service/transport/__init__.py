"""How clients reach the service: a Unix socket, or a named pipe on Windows."""
