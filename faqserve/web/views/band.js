// The estimate and its bands against the number of questions.

import { html, useMemo, useState } from "../vendor/htm-preact.js";
import { axis, Chart, level, stroke } from "../chart.js";
import { comparedWith, count, counted, interval, padded, score } from "../format.js";
import { plain } from "../result.js";
import { explained } from "../terms.js";

const FIELDS = ["labels", "random_high", "random_low", "anytime_high", "anytime_low", "high", "low", "estimate"];

/** The first intervals span the whole scale, and would squash the part that matters. */
function scoreRange({ points, session }) {
  const settled = points.filter((point) => point.labels >= points.at(-1).labels / 8);
  const values = settled.flatMap((point) => [point.low, point.high, point.random_low, point.random_high]);
  const last = points.at(-1);
  return padded([...values, last.anytime_low, last.anytime_high, session.threshold ?? last.estimate, session.baseline ? 0 : last.estimate]);
}

function drawMarks(plot, colours, { points, session }) {
  const y = (value) => plot.valToPos(value, "y", true);
  const { left, width } = plot.bbox;
  if (session.baseline) level(plot, colours.text, 1, 0);
  if (session.threshold != null) level(plot, colours.warn, 1.5, session.threshold);
  if (session.width != null) {
    const middle = (points.at(-1).low + points.at(-1).high) / 2;
    const [top, bottom] = [y(middle + session.width / 2), y(middle - session.width / 2)];
    const [near, far] = [left + width + 3 * devicePixelRatio, left + width + 10 * devicePixelRatio];
    stroke(plot, colours.text, 2, [[near, top], [far, top], [far, bottom], [near, bottom]]);
  }
}

function options(colours, latest) {
  const line = (colour, width, dash) => ({ stroke: colour, width, dash: dash?.map((part) => part * devicePixelRatio), points: { show: false } });
  const [random, anytime, edge] = [line(colours.muted, 1.5, [2, 3]), line(colours.anytime, 1.5, [7, 5]), line(colours.accent, 0.75)];
  const planned = ({ result }) => result.labels + (result.labels_needed ?? 0);
  return {
    padding: [10, 16, 0, 0],
    scales: {
      x: { time: false, range: (_, __, most) => [0, Math.max(most, Math.min(planned(latest().session), 2 * most + 20))] },
      y: { range: () => scoreRange(latest()) },
    },
    axes: [axis(colours, { label: "questions in the estimate", labelSize: 18, size: 30 }), axis(colours)],
    series: [{}, random, random, anytime, anytime, edge, edge, line(colours.accent, 2)],
    bands: [{ series: [5, 6], fill: colours["accent-soft"] }],
    hooks: { draw: [(plot) => drawMarks(plot, colours, latest())] },
  };
}

export function Band({ session, points }) {
  const [hovered, setHovered] = useState(null);
  const data = useMemo(() => {
    // After a verdict or a stop, the last result's own ends are the anytime ones.
    const shown = (point, field) => (point.interval === "anytime" && ["low", "high"].includes(field) ? null : point[field]);
    return FIELDS.map((field) => points.map((point) => shown(point, field)));
  }, [points]);
  const { scale, view: { key } } = session;
  const point = points[hovered] ?? points.at(-1);
  const ends = (prefix) => interval({ low: point[`${prefix}low`], high: point[`${prefix}high`] }, scale, comparedWith(session));
  const description = `The interval went from ${interval(points[0].quoted, scale)} to ${interval(points.at(-1).quoted, scale)} over ${count(points.at(-1).labels)} questions.`;
  return html`<${Chart} options=${options} data=${data} context=${{ session, points }} description=${description} onHover=${setHovered} />
    <ul class="key">
      <li class="muted">At ${counted(point.labels, "question")}</li>
      <li><i></i>${key.estimate} ${score(point.quoted.estimate, scale)}</li>
      <li><i class="band"></i>${explained(key.fixed)} ${point.quoted.interval === "fixed" ? ends("") : point.quoted.interval === "exact" ? key.exact.toLowerCase() : key.unquoted}</li>
      <li><i class="anytime"></i>${explained(key.anytime)} ${ends("anytime_")}</li>
      <li><i class="random"></i>${explained(key.random)} ${ends("random_")}</li>
      ${["target", "zero", "threshold"].map((mark) => key[mark] && html`<li><i class=${mark}></i>${mark === "target" ? explained(key[mark]) : plain(key[mark])}</li>`)}
    </ul>`;
}
