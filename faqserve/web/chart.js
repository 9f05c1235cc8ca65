// A uPlot chart that follows its container's width and the page's colours.

import { html, useEffect, useLayoutEffect, useRef } from "./vendor/htm-preact.js";

const COLOURS = ["accent", "accent-soft", "anytime", "muted", "line", "warn", "text", "card"];

/** A canvas cannot use CSS variables, so they are resolved through an element. */
function resolvedColours(element) {
  const colours = {};
  for (const name of COLOURS) {
    element.style.color = `var(--${name})`;
    colours[name] = getComputedStyle(element).color;
  }
  element.style.color = "";
  return colours;
}

export const axis = (colours, more) => ({
  stroke: colours.muted,
  font: "12px system-ui",
  labelFont: "12px system-ui",
  grid: { stroke: colours.line, width: 1 },
  ticks: { show: false },
  ...more,
});

/** Strokes lines through points given in the canvas's own pixels. */
export function stroke(plot, colour, width, points) {
  const { ctx } = plot;
  ctx.save();
  ctx.setLineDash([]);
  Object.assign(ctx, { strokeStyle: colour, lineWidth: width * devicePixelRatio });
  ctx.beginPath();
  for (const [x, y] of points) ctx.lineTo(x, y);
  ctx.stroke();
  ctx.restore();
}

/** A line across the chart at a value. */
export function level(plot, colour, width, value) {
  const { left, top, width: length, height } = plot.bbox;
  const y = plot.valToPos(value, "y", true);
  if (y >= top && y <= top + height) stroke(plot, colour, width, [[left, y], [left + length, y]]);
}

/** `options(colours, latest)` gives uPlot's options. `latest()` gives the current `context`. */
export function Chart({ options, data, context, description, onHover = () => {}, short }) {
  const holder = useRef();
  const plot = useRef();
  const latest = useRef();
  latest.current = { data, context, onHover };
  useLayoutEffect(() => {
    const element = holder.current;
    const size = () => ({ width: element.clientWidth, height: element.clientHeight });
    function build() {
      plot.current?.destroy();
      const given = options(resolvedColours(element), () => latest.current.context);
      const hooks = { ...given.hooks, setCursor: [(chart) => latest.current.onHover(chart.cursor.idx)] };
      const cursor = { y: false, points: { show: false }, drag: { x: false } };
      plot.current = new uPlot({ ...size(), legend: { show: false }, cursor, ...given, hooks }, latest.current.data, element);
    }
    build();
    const resizes = new ResizeObserver(() => plot.current.setSize(size()));
    resizes.observe(element);
    addEventListener("theme", build);
    return () => {
      resizes.disconnect();
      removeEventListener("theme", build);
      plot.current.destroy();
    };
  }, []);
  useEffect(() => plot.current.setData(data), [data]);
  return html`<div class="chart ${short ? "short" : ""}" ref=${holder} role="img" aria-label=${description}></div>`;
}
