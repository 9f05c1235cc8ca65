import { html } from "../vendor/htm-preact.js";
import { Delete, Export } from "../actions.js";
import { path, post } from "../api.js";
import { when, words } from "../format.js";
import { useAction, useListing, useMay, useResource } from "../hooks.js";
import { readable } from "../settings.js";
import { Pager, Table } from "../tables.js";
import { Card, Empty, Facts, Heading, Loaded, Problem, Progress, Status, Tabs } from "../ui.js";

const KINDS = { outlook: "Plan", "study-backtest": "Backtest" };
const DONE = {
  fit: "The history is fitted, so sessions can start on this version of the bank.",
  pull: "The public history has arrived: open its bank to see what it holds.",
  outlook: "The plan is ready: give a width on the bank's page to see how many questions it will take.",
};
const FOR_ADMINS = ["fit", "pull"];
const LEADS = {
  queued: "The job waits for its turn: you can leave this page and come back.",
  running: "The job is under way: you can leave this page and come back.",
  cancelled: "The job was cancelled, and has no result.",
  failed: "The job failed: mend what the message names, and run it again.",
};

export const isOpen = (job) => ["queued", "running"].includes(job?.status);
const titleOf = (job) => `${KINDS[job.kind] ?? words(job.kind)}: ${job.title}`;

export const JobTabs = ({ current }) => html`<${Tabs} name="Analyses" current=${current} pages=${[["#/analyses", "Analyses"], ["#/jobs", "All jobs"]]} />`;

const COLUMNS = [
  ["Job", (job) => html`<a href=${path`#/jobs/${job.id}`}>${titleOf(job)}</a>`, "text"],
  ["Status", (job) => html`<${Status} status=${job.status} />`],
  ["Started", (job) => when(job.created_at), "short muted"],
];

export const JobTable = ({ jobs }) => html`<${Table} name="Jobs" columns=${COLUMNS} rows=${jobs} />`;

function Details({ job, reload }) {
  const address = path`jobs/${job.id}`;
  const cancel = useAction(() => post(`${address}/cancel`).then(reload));
  const mayStart = useMay(FOR_ADMINS.includes(job.kind) ? "admin" : "evaluate");
  const { analysis, kind, options, ...outer } = job.options;
  const settings = readable({ ...outer, ...options });
  const files = [
    job.has_report && ["Report", "One page, to pass on.", `${address}/report`, `${job.kind}-${job.id}.html`],
    ["JSON", "Every figure, for programs.", address, `${job.kind}-${job.id}.json`],
  ];
  const lead = LEADS[job.status] ?? (job.has_report ? "The report below opens with its finding." : (job.result?.sentence ?? DONE[job.kind] ?? "The job is done."));
  const about = html`${job.bank && html`<a href=${path`#/banks/${job.bank}`}>${job.bank}</a>${" · "}`}Started ${when(job.created_at)}`;
  return html`<${Heading} title=${titleOf(job)} about=${about} lead=${lead}>
      <span role="status"><${Status} status=${job.status} /></span>
      ${isOpen(job) && mayStart && html`<button onClick=${cancel.run} disabled=${cancel.busy}>Cancel</button>`}
      ${analysis && mayStart && html`<a class="button ${job.error ? "primary" : ""}" href=${path`#/analyses/${analysis}?job=${job.id}`}>Change and run again</a>`}
      ${job.result && html`<${Export} files=${files} />`}
      <${Delete} what="job" address=${address} then=${job.bank ? path`#/banks/${job.bank}` : "#/analyses"}>
        <p>${isOpen(job) ? "It is cancelled first." : "Its result and its report go with it."}</p>
      <//>
    <//>
    <${Problem} error=${cancel.error ?? (job.status === "failed" ? job.error : null)} />
    ${isOpen(job) && html`<${Card}><${Progress} of=${job} label="Working" /><//>`}
    ${job.has_report && html`<iframe title="Report" sandbox="allow-same-origin" src="v1/${address}/report"></iframe>`}
    ${settings.length > 0 && html`<${Card} title="Options"><${Facts} items=${settings} /><//>`}`;
}

export function Job({ name }) {
  const job = useResource(path`jobs/${name}`, (data) => (isOpen(data) ? 500 : 0));
  return html`<${Loaded} from=${job} view=${(data) => html`<${Details} job=${data} reload=${job.reload} />`} />`;
}

export function Jobs({ query }) {
  const { list, pager } = useListing("jobs", query);
  const view = ({ items, next }) => html`${items.length ? html`<${Card}><${JobTable} jobs=${items} /><//>` : html`<${Empty} title="No jobs" />`}<${Pager} ...${pager} next=${next} />`;
  return html`<${Heading} title="Jobs" lead="Slow work runs here in the background: open a job to read its result, cancel it or delete it." />
    <${JobTabs} current="All jobs" />
    <${Loaded} from=${list} view=${view} keepPrevious />`;
}
