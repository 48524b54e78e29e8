project: declared
server: {declared: store}
