services:
  api:
    version: "1"
