name: berth
version: 1.1.0
description: Run the terminal, file and code tools in persistent Berth sandboxes
kind: backend
