from paddock_sandbox import Paddock

paddock = Paddock()
with paddock.create(boundary="gvisor", ttl_seconds=300) as box:
    box.files.write("job.sh", "echo hello from $(whoami)")
    result = box.exec("sh job.sh", timeout_seconds=10)
    print(result.exit_code, result.stdout)
