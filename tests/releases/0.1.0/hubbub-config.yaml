project: configured
server: {config: servers.json, name: store}
