import assert from 'node:assert/strict'
import { test } from 'node:test'
import { cells } from './interpreter-rig.mjs'

const { attempt, run, sequence } = cells('python')
const isPNG = ({ png }) => atob(png).startsWith('\x89PNG')

/** Runs a cell that makes one figure, and returns its chart. */
async function chartOf(code) {
  const { results, logs } = await run(code)
  assert.deepEqual([results.map(isPNG), logs.stderr], [[true], []])
  return results[0].chart
}

test('a figure comes once: at show, as the value, or at the end of the cell', async () => {
  await run('import datetime, warnings, matplotlib.pyplot as plt, pandas; warnings.simplefilter("ignore"); plt.rc("figure", figsize=(2, 2), dpi=50)')
  const figure = '[<Figure size 100x100 with 1 Axes>]'
  assert.equal(await sequence('plt.plot([1]); plt.show(); print("between"); plt.plot([2]); "end"'), `${figure}between\n[end]${figure}`)
  assert.equal(await sequence('plt.plot([1]); plt.gcf()'), figure)
  assert.equal(await sequence('plt.plot([1]); plt.close()'), '')
  const failed = await attempt('plt.plot([1]); 1 / 0')
  assert.deepEqual([failed.results.map(isPNG), failed.error.name], [[true], 'ZeroDivisionError'])
})

test('line', async () => {
  const chart = await chartOf(`
    plt.plot([datetime.date(2024, 5, 1), datetime.date(2024, 5, 3)], [1, 100], label="load")
    plt.axhline(5); plt.yscale("log"); plt.title("Load"); plt.ylabel("Power (kW)");`)
  assert.deepEqual([chart.type, chart.title, chart.x_scale, chart.y_scale], ['line', 'Load', 'datetime', 'log'])
  assert.deepEqual([chart.x_label, chart.x_unit, chart.y_label, chart.y_unit], [null, null, 'Power (kW)', 'kW'])
  assert.deepEqual(chart.elements, [{ label: 'load', points: [['2024-05-01T00:00:00+00:00', 1], ['2024-05-03T00:00:00+00:00', 100]] }])
  assert.ok(chart.y_ticks.includes(10) && chart.x_ticks.includes('2024-05-03T00:00:00+00:00'))
  assert.equal(chart.x_tick_labels.length, chart.x_ticks.length)
})

test('scatter', async () => {
  const chart = await chartOf('plt.scatter(["a", "b"], [3, 4]); plt.colorbar();')
  assert.deepEqual([chart.type, chart.x_scale, chart.elements], ['scatter', 'categorical', [{ label: 'Dataset 0', points: [['a', 3], ['b', 4]] }]])
})

test('bar', async () => {
  for (const kind of ['bar', 'barh']) {
    const chart = await chartOf(`pandas.DataFrame({"p": [1, 2], "q": [3, -4]}, index=["u", "v"]).plot.${kind}();`)
    assert.deepEqual([chart.type, chart.elements.map((bar) => `${bar.group} ${bar.label} ${bar.value}`)], ['bar', ['p u 1', 'p v 2', 'q u 3', 'q v -4']])
  }
})

test('pie', async () => {
  const chart = await chartOf('plt.pie([1, 3], labels=["a", "b"]);')
  assert.deepEqual([chart.type, chart.elements], ['pie', [{ label: 'a', angle: 90, radius: 1 }, { label: 'b', angle: 270, radius: 1 }]])
})

test('box and whisker', async () => {
  for (const options of ['', 'vert=False, patch_artist=True']) {
    const chart = await chartOf(`plt.boxplot([[1, 2, 3, 4, 50], [5, 5]], ${options});`)
    assert.deepEqual([chart.type, chart.elements], ['box_and_whisker', [
      { label: '1', min: 1, first_quartile: 2, median: 3, third_quartile: 4, max: 4, outliers: [50] },
      { label: '2', min: 5, first_quartile: 5, median: 5, third_quartile: 5, max: 5, outliers: [] },
    ]])
  }
})

test('superchart, with a chart of no known type', async () => {
  const chart = await chartOf('figure, (a, b) = plt.subplots(2); figure.suptitle("Both"); a.plot([1]); b.imshow([[1]]);')
  assert.deepEqual([chart.type, chart.title, chart.elements.map(({ type }) => type)], ['superchart', 'Both', ['line', 'unknown']])
})

test('a table has html and data', async () => {
  const [table] = (await run('pandas.DataFrame({"n": [1, None], "day": pandas.to_datetime(["2024-05-01", None]), 0: ["<é>", "b"]})')).results
  assert.deepEqual(table.data, { n: [1, null], day: ['2024-05-01T00:00:00', null], 0: ['<é>', 'b'] })
  assert.match(table.html, /<td>&lt;é&gt;<\/td>/)
  const large = await run('pandas.DataFrame({"n": range(250_001)})')
  assert.deepEqual(large.results[0].formats(), ['html'])
  assert.match(large.logs.stderr.join(''), /over 250000 cells/)
})

test('an image is a PNG, also when it is shown', async () => {
  assert.deepEqual((await run('from PIL import Image; image = Image.new("RGB", (2, 2)); image.show(); image')).results.map(isPNG), [true, true])
})
