FROM golang:1.26 AS build
WORKDIR /src
COPY . .
RUN CGO_ENABLED=0 go build -o /app/bin/ ./...

# The fixture is a shell command, so the image needs a shell.
FROM busybox:1.37
COPY --from=build /app /app
WORKDIR /app
USER 65534
