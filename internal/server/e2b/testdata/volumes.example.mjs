import { Sandbox, Volume } from 'e2b'

const volume = await Volume.create('results')
await volume.writeFile('/in.txt', 'hello')

const sandbox = await Sandbox.create({ volumeMounts: { '/mnt/results': volume } })
await sandbox.commands.run('tr a-z A-Z < in.txt > out.txt', { cwd: '/mnt/results' })
await sandbox.kill()

console.log(await volume.readFile('/out.txt'))
await Volume.destroy(volume.volumeId)
