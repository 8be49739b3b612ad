services:
  web:
    version: "1"
