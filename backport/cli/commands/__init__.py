"""One click command in each module. `cli.main` imports a module only when its command is used."""
