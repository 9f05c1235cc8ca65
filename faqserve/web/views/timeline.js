// A leaderboard's entries against their dates, for a series of checkpoints.

import { html, useMemo, useState } from "../vendor/htm-preact.js";
import { axis, Chart, stroke } from "../chart.js";
import { interval, padded, score } from "../format.js";

const MOST_JOINED = 40;

function drawIntervals(plot, colours, { dated, chosen }) {
  const y = (value) => plot.valToPos(value, "y", true);
  const { left, width } = plot.bbox;
  for (const end of chosen ? [chosen.low, chosen.high] : []) {
    stroke(plot, colours.warn, 1, [[left, y(end)], [left + width, y(end)]]);
  }
  const points = dated.map((entry, place) => [plot.valToPos(plot.data[0][place], "x", true), y(entry.estimate)]);
  if (dated.length <= MOST_JOINED) stroke(plot, colours.line, 2, points);
  dated.forEach((entry, place) => {
    const [x] = points[place];
    stroke(plot, colours.accent, 2, [[x, y(entry.low)], [x, y(entry.high)]]);
  });
}

const options = (colours, latest) => ({
  padding: [10, 16, 0, 0],
  scales: {
    x: { range: (_, first, last) => padded([first - 30, last + 30], 0.03) },
    y: { range: () => padded(latest().dated.flatMap((entry) => [entry.low, entry.high])) },
  },
  axes: [axis(colours), axis(colours)],
  series: [
    {},
    { paths: () => null, points: { show: true, size: 7, stroke: colours.text, fill: colours.text } },
    { paths: () => null, points: { show: true, size: 9, width: 2, stroke: colours.accent, fill: colours.card } },
  ],
  hooks: { drawAxes: [(plot) => drawIntervals(plot, colours, latest())] },
});

export function Timeline({ entries, chosen, scale }) {
  const [hovered, setHovered] = useState(null);
  const dated = useMemo(() => entries.filter((entry) => entry.date).sort((a, b) => new Date(a.date) - new Date(b.date)), [entries]);
  const data = useMemo(() => {
    const scores = (exact) => dated.map((entry) => ((entry.low === entry.high) === exact ? entry.estimate : null));
    return [dated.map((entry) => new Date(entry.date) / 1000), scores(true), scores(false)];
  }, [dated]);
  if (!dated.length) return html`<p class="muted">None of these models has a date.</p>`;
  const entry = dated[hovered] ?? dated.at(-1);
  return html`<${Chart} options=${options} data=${data} context=${{ dated, chosen }} onHover=${setHovered} description="The scores of ${dated.length} models by date. The table below lists them." />
    <p class="small">${entry.name}, ${entry.date.slice(0, 10)}: ${score(entry.estimate, scale)} ${entry.low < entry.high && `(${interval(entry, scale)})`}</p>`;
}
