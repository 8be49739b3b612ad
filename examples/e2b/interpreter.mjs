import { Sandbox } from '@e2b/code-interpreter'

const sandbox = await Sandbox.create()
try {
  await sandbox.files.write('sales.csv', 'region,units\nnorth,5\nsouth,7\nnorth,7\n')
  await sandbox.runCode('import pandas\nsales = pandas.read_csv("sales.csv")\nprint("read", len(sales), "rows")', {
    onStdout: ({ line }) => process.stdout.write(line),
  })

  const { results } = await sandbox.runCode('sales.groupby("region").units.sum().plot.bar();')
  const { chart, png } = results[0]
  const bars = chart.elements.map((bar) => `${bar.label}=${bar.value}`).join(', ')
  console.log(`${chart.type} chart of ${bars}, in a ${Buffer.from(png, 'base64').toString('latin1', 1, 4)}`)

  const { error } = await sandbox.runCode('sales["profit"]')
  console.log(`${error.name}: ${error.value}`)
} finally {
  await sandbox.kill()
}
