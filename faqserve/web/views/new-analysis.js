// The form of an analysis, built from the JSON Schema of its options and the uploaded table's columns.

import { html, useState } from "../vendor/htm-preact.js";
import { formData, path, post } from "../api.js";
import { count, words } from "../format.js";
import { useAction, useFields, useLoader, useResource } from "../hooks.js";
import { Card, DropZone, Empty, Field, Heading, Loaded, Notes, Problem, Table, Tick, isNumber, typeOf } from "../ui.js";

function parsed(name, schema, value) {
  if (isNumber(schema)) return Number(value);
  if (typeOf(schema) !== "object") return value;
  try {
    return JSON.parse(value);
  } catch {
    throw new Error(`${words(name)} must be a JSON object.`);
  }
}

function Option({ name, schema, required, columns, fields: [values, bind, set] }) {
  const label = words(name) + (schema.column && !required ? " (optional)" : "");
  if (schema.column === "many") {
    const chosen = values[name] ?? [];
    const tick = (column) => (ticked) => set(name, ticked ? [...chosen, column] : chosen.filter((other) => other !== column));
    return html`<fieldset class="field">
      <legend>${label}</legend>
      <div class="ticks">${columns.map((column) => html`<${Tick} checked=${chosen.includes(column)} onTick=${tick(column)}>${column}<//>`)}</div>
      <small>${schema.description}</small>
    </fieldset>`;
  }
  const choices = schema.column ? columns : schema.enum;
  const options = choices && [["", required ? "Choose…" : "Default"], ...choices];
  const placeholder = typeof schema.default === "object" ? undefined : schema.default;
  const typed = options ? { options } : { type: isNumber(schema) ? "number" : "text", placeholder };
  return html`<${Field} label=${label} hint=${schema.description} required=${required} ...${typed} ...${bind(name)} />`;
}

function Form({ analysis, files, table }) {
  const { properties, required = [] } = analysis.options;
  const { columns } = table;
  // A column that has an option's name is very likely meant for it.
  const guesses = Object.entries(properties).flatMap(([name, { column }]) => {
    const match = column && columns.find((heading) => heading.toLowerCase() === name);
    return match ? [[name, column === "many" ? [match] : match]] : [];
  });
  const fields = useFields(Object.fromEntries(guesses));
  const start = useAction(async () => {
    const given = Object.entries(fields[0]).filter(([, value]) => value.length);
    const options = Object.fromEntries(given.map(([name, value]) => [name, parsed(name, properties[name], value)]));
    const job = await post(path`analyses/${analysis.kind}`, formData({ data: files, options: JSON.stringify(options) }));
    location.hash = path`#/jobs/${job.id}`;
  });
  const controls = (ofColumns) =>
    html`<div class="fields">
      ${Object.entries(properties)
        .filter(([, schema]) => Boolean(schema.column) === ofColumns)
        .map(([name, schema]) => html`<${Option} name=${name} schema=${schema} required=${required.includes(name)} columns=${columns} fields=${fields} />`)}
    </div>`;
  const cells = columns.map((column, place) => [column, (row) => html`<span class="clamp">${row[place]}</span>`]);
  return html`<form class="stack" onSubmit=${start.run}>
    <${Notes} notes=${table.warnings} />
    <${Card} title="The first of ${count(table.total)} rows"><${Table} name="Preview" columns=${cells} rows=${table.rows.slice(0, 5)} /><//>
    <${Card} title="Columns">${controls(true)}<//>
    <details class="card"><summary>More settings</summary>${controls(false)}</details>
    <${Problem} error=${start.error} />
    <div><button class="primary" disabled=${start.busy}>Run the analysis</button></div>
  </form>`;
}

export function NewAnalysis({ name }) {
  const [{ files, choice }, setFiles] = useState({ files: [], choice: 0 });
  const table = useLoader(choice || null, () => post("previews/table", formData({ data: files })));
  function view({ items }) {
    const analysis = items.find(({ kind }) => kind === name);
    if (!analysis) return html`<${Empty} title="There is no such analysis"><a href="#/analyses">See the analyses</a><//>`;
    return html`<${Heading} title=${words(name)} about=${analysis.title} />
      <${DropZone} label="Table of scores" hint="Drop or choose a CSV, TSV, Parquet, JSON Lines or xlsx file, with a row for each score." files=${files} onFiles=${(chosen) => setFiles({ files: chosen, choice: choice + 1 })} />
      ${choice > 0 && html`<${Loaded} from=${table} view=${(data) => html`<${Form} key=${choice} analysis=${analysis} files=${files} table=${data} />`} />`}`;
  }
  return html`<${Loaded} from=${useResource("analyses")} view=${view} />`;
}
