image: registry.example.com/shop:latest

services:
  web:
    port: 8080
    version: dev
    env: {API_URL: "http://api:8081"}
  api:
    port: 8081
    version: dev
