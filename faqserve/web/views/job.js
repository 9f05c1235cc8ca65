import { html } from "../vendor/htm-preact.js";
import { path, post } from "../api.js";
import { when, words } from "../format.js";
import { useAction, useMay, useResource } from "../hooks.js";
import { Card, Heading, Loaded, Problem, Progress, Status, Table } from "../ui.js";

const isOpen = (job) => ["queued", "running"].includes(job.status);

const COLUMNS = [
  ["Job", (job) => html`<a href=${path`#/jobs/${job.id}`}>${words(job.kind)}: ${job.title}</a>`, "text"],
  ["Status", (job) => html`<${Status} status=${job.status} />`],
  ["Started", (job) => when(job.created_at), "short muted wide-only"],
];

export const JobTable = ({ jobs }) => html`<${Table} name="Jobs" columns=${COLUMNS} rows=${jobs} />`;

function Details({ job, reload }) {
  const address = path`v1/jobs/${job.id}`;
  const cancel = useAction(() => post(path`jobs/${job.id}/cancel`).then(reload));
  const mayCancel = useMay(job.kind === "fit" ? "admin" : "evaluate");
  return html`<${Heading} title="${words(job.kind)}: ${job.title}" about="Started ${when(job.created_at)}">
      <span role="status"><${Status} status=${job.status} /></span>
      ${isOpen(job) && mayCancel && html`<button onClick=${cancel.run} disabled=${cancel.busy}>Cancel</button>`}
      ${job.has_report && html`<a class="button" href="${address}/report" download="${job.kind}-${job.id}.html">Report</a>`}
      ${job.result && html`<a class="button" href=${address} download="${job.kind}-${job.id}.json">JSON</a>`}
    <//>
    <${Problem} error=${cancel.error ?? job.error} />
    ${isOpen(job) && html`<${Card}><${Progress} of=${job} label="Working" /><//>`}
    ${job.has_report && html`<iframe title="Report" sandbox="allow-same-origin" src="${address}/report"></iframe>`}`;
}

export function Job({ name }) {
  const job = useResource(path`jobs/${name}`, (data) => (isOpen(data) ? 500 : 0));
  return html`<${Loaded} from=${job} view=${(data) => html`<${Details} job=${data} reload=${job.reload} />`} />`;
}
