"""Talks to the forge: the service that hosts the repository and its pull requests. Read `interface` first.

Each forge has a folder with a subclass of `interface.Forge`, and a function that recognises its hosts for
`remote_url.find_address`. `connection.open_forge` chooses the class. Nothing outside this package knows which it is.
"""
