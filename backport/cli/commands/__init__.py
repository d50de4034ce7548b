"""One click command in each module, described by its help. `cli.main` imports a module only when it is used."""
