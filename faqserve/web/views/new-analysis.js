// The form of an analysis, built from the JSON Schema of its options and the uploaded table's columns.

import { html, useState } from "../vendor/htm-preact.js";
import { formData, path, post } from "../api.js";
import { count, words } from "../format.js";
import { DropZone, Field, isBlank, isNumber, Ticks, typeOf } from "../forms.js";
import { useAction, useFields, useLoader, useResource } from "../hooks.js";
import { goTo } from "../navigation.js";
import { nameOf } from "../settings.js";
import { Table } from "../tables.js";
import { Card, Empty, Heading, Loaded, Notes, Problem } from "../ui.js";

/** The form that was last sent, since the server keeps no table once its job has ended. */
let last = {};

/** Options whose choices follow from what is ticked elsewhere. */
const CHOICES = {
  factorial: {
    lower_is_better: (columns, { score = [] }) => score,
    random(columns, { random = [], fixed = [] }) {
      const plain = random.filter((name) => columns.includes(name));
      const pairs = plain.flatMap((name, place) => [...fixed, ...plain.slice(place + 1)].map((other) => `${name}:${other}`));
      const others = random.filter((name) => name.split(":").length > 2 && name.split(":").every((part) => columns.includes(part)));
      return [...new Set([...columns, ...pairs, ...others])];
    },
  },
  "error-budget": { fixed: (columns, { facets = [] }) => facets },
};
const hintOf = ({ description = "" }) => description.replace(/Write (\S+) for an interaction\./, "A pair such as $1, which appears once both are ticked, is an interaction.");

function parsed(name, schema, value) {
  if (isNumber(schema)) return Number(value);
  if (typeOf(schema) !== "object") return value;
  try {
    return JSON.parse(value);
  } catch {
    throw new Error(`${nameOf(name)} must be a JSON object.`);
  }
}

/** The reverse of `parsed`. */
function unparsed(schema, value) {
  if (schema?.column === "many") return typeof value === "string" ? value.split(",").map((name) => name.trim()) : value;
  return typeof value === "object" ? JSON.stringify(value) : String(value);
}

function Option({ name, schema, required, choices, value, onChange }) {
  const label = nameOf(name) + (schema.column && !required ? " (optional)" : "");
  if (schema.column === "many") return choices.length ? html`<${Ticks} label=${label} hint=${hintOf(schema)} choices=${choices} chosen=${value} onChange=${onChange} />` : null;
  const options = choices && [["", required ? "Choose…" : "Default"], ...choices];
  const placeholder = typeof schema.default === "object" ? undefined : schema.default;
  const typed = options ? { options } : { type: isNumber(schema) ? "number" : "text", placeholder };
  return html`<${Field} label=${label} hint=${[schema.description]} required=${required} ...${typed} value=${value ?? ""} onInput=${(event) => onChange(event.target.value)} />`;
}

function Form({ analysis, files, table, fields: [typed, , set] }) {
  const { kind, options: { properties, required = [] } } = analysis;
  const { columns } = table;
  // A column that has an option's name is very likely meant for it.
  const guesses = Object.entries(properties).flatMap(([name, { column }]) => {
    const match = column && columns.find((heading) => heading.toLowerCase() === name);
    return match ? [[name, column === "many" ? [match] : match]] : [];
  });
  const wanted = { ...Object.fromEntries(guesses), ...typed };
  const choicesOf = (name) => CHOICES[kind]?.[name]?.(columns, wanted) ?? (properties[name].column ? columns : properties[name].enum);
  /** What was chosen for an earlier table counts only if this one has it too. */
  function valueOf(name) {
    const [value, choices] = [wanted[name], choicesOf(name)];
    if (properties[name].column === "many") return (value ?? []).filter((one) => choices.includes(one));
    return !choices || choices.includes(value) ? value : undefined;
  }
  const start = useAction(async () => {
    const given = Object.keys(properties).map((name) => [name, valueOf(name)]).filter(([, value]) => !isBlank(value) && value.length);
    const lacking = required.find((name) => !given.some(([other]) => other === name));
    if (lacking) throw new Error(`Tick at least one column under “${nameOf(lacking)}”.`);
    const options = Object.fromEntries(given.map(([name, value]) => [name, parsed(name, properties[name], value)]));
    const job = await post(path`analyses/${kind}`, formData({ data: files, options: JSON.stringify(options) }));
    last = { job: job.id, files };
    // Back then leads to this form as it was filled in.
    history.replaceState(history.state, "", path`#/analyses/${kind}?job=${job.id}`);
    goTo(path`#/jobs/${job.id}`);
  });
  const option = ([name, schema]) =>
    html`<${Option} key=${name} name=${name} schema=${schema} required=${required.includes(name)} choices=${choicesOf(name)} value=${valueOf(name)} onChange=${(value) => set(name, value)} />`;
  const controls = (ofColumns) => html`<div class="fields">${Object.entries(properties).filter(([, schema]) => Boolean(schema.column) === ofColumns).map(option)}</div>`;
  const cells = columns.map((column, place) => [column, (row) => html`<span class="clamp">${row[place]}</span>`]);
  return html`<form class="stack" onSubmit=${start.run}>
    <${Notes} notes=${table.warnings} />
    <${Card} title="The first of ${count(table.total)} rows"><${Table} name="Preview" columns=${cells} rows=${table.rows.slice(0, 5)} grid /><//>
    <${Card} title="Columns">${controls(true)}<//>
    <details class="card"><summary>More settings</summary>${controls(false)}</details>
    <${Problem} error=${start.error} />
    <div><button class="primary" disabled=${start.busy}>Run the analysis</button></div>
  </form>`;
}

function Page({ analysis, job }) {
  const [{ files, choice }, setFiles] = useState({ files: job && last.job === job.id ? last.files : [], choice: 0 });
  const earlier = Object.entries(job?.options.options ?? {}).filter(([, value]) => value != null);
  const fields = useFields(Object.fromEntries(earlier.map(([name, value]) => [name, unparsed(analysis.options.properties[name], value)])));
  const table = useLoader(files.length ? String(choice) : null, () => post("previews/table", formData({ data: files })));
  const forLogs = html`<p class="muted small">Analyse logs on the command line, where they stay on your machine.</p>`;
  return html`<${Heading} title=${words(analysis.kind)} lead="${analysis.title} Choose a table of scores to find out." />
    <${Notes} notes=${job && !files.length ? [`The options are those of the earlier job. Choose its table again: ${job.options.file}.`] : []} />
    <${DropZone} label="Table of scores" hint="Drop or choose a CSV, TSV, Parquet, JSON Lines or xlsx file, with a row for each score." files=${files} onFiles=${(chosen) => setFiles({ files: chosen, choice: choice + 1 })} forLogs=${forLogs} />
    ${files.length > 0 && html`<${Loaded} from=${table} view=${(data) => html`<${Form} analysis=${analysis} files=${files} table=${data} fields=${fields} />`} />`}`;
}

export function NewAnalysis({ name, query }) {
  const job = useResource(query.job ? path`jobs/${query.job}` : null);
  function view({ items }) {
    const analysis = items.find(({ kind }) => kind === name);
    if (!analysis) return html`<${Empty} title="There is no such analysis"><a href="#/analyses">See the analyses</a><//>`;
    // A job that has been deleted leaves an empty form.
    return (!query.job || job.data || job.error) && html`<${Page} analysis=${analysis} job=${job.data} />`;
  }
  return html`<${Loaded} from=${useResource("analyses")} view=${view} />`;
}
