// The public histories, and pulling one to this server.

import { html } from "../vendor/htm-preact.js";
import { get, path, post } from "../api.js";
import { count, searchFor } from "../format.js";
import { Field } from "../forms.js";
import { useAction, useLoader, useMay, useQueryFields } from "../hooks.js";
import { Aside, Badge, Card, Empty, Facts, Heading, Loaded, Problem, Progress } from "../ui.js";
import { BankTabs } from "./banks.js";
import { isOpen } from "./job.js";

const MOST_NAMED = 4;

/** The jobs are read first, so that a pull that ends in between is never shown as not begun. */
async function load() {
  const jobs = (await get("jobs?kind=pull&limit=100")).items;
  return (await get("catalog")).items.map((entry) => ({ ...entry, job: jobs.find((job) => job.options.entry === entry.name) }));
}

function Tasks({ tasks }) {
  const rest = tasks.slice(MOST_NAMED);
  return html`${tasks.slice(0, MOST_NAMED).join(", ")}${rest.length > 0 && html`<details><summary>and ${rest.length} more</summary>${rest.join(", ")}</details>`}`;
}

function Entry({ entry, matches, reload }) {
  const { name, job, bank } = entry;
  const pull = useAction(() => post(path`catalog/${name}/pull`).then(reload));
  const mayPull = useMay("admin");
  const size = `${(entry.bytes / 1e6).toFixed(1)} MB`;
  const state = bank
    ? html`<span class="badges"><${Badge} tone="good">Pulled<//><a href=${path`#/banks/${bank}`}>${bank}</a></span>`
    : mayPull && html`<button aria-label="Pull ${name}, ${size}" onClick=${pull.run} disabled=${pull.busy || isOpen(job)}>Pull ${size}</button>`;
  const facts = [
    ["Covers", html`<${Tasks} tasks=${entry.tasks.toSorted((a, b) => matches(b) - matches(a))} />`],
    ["Holds", `${count(entry.models)} models on ${count(entry.questions)} questions, in ${size}`],
    ["Licence", entry.licence],
    ["Source", html`<a href="https://github.com/${entry.source}" rel="noreferrer">github.com/${entry.source}</a>`],
    ["Cite", entry.citation],
  ];
  return html`<${Card} title=${name} aside=${state}>
    <p>${entry.title}</p>
    ${isOpen(job) && html`<${Progress} of=${job} label="Pulling" />`}
    <${Problem} error=${pull.error ?? (!bank && job?.status === "failed" ? job.error : null)} />
    <${Facts} items=${facts} />
  <//>`;
}

export function Catalogue({ query }) {
  const [{ search }, bind] = useQueryFields(query);
  const entries = useLoader("catalogue", load, (found) => (found.some(({ job }) => isOpen(job)) ? 500 : 5000));
  const matches = searchFor(search);
  function view(all) {
    const found = all.filter((entry) => matches(entry.name, entry.title, ...entry.tasks));
    if (!found.length) return html`<${Empty} title="No public history covers this task"><p>A run works without one, and saves more as your own results come in.</p><//>`;
    return html`<div class="halves">${found.map((entry) => html`<${Entry} key=${entry.name} entry=${entry} matches=${matches} reload=${entries.reload} />`)}</div>`;
  }
  const lead = `${useMay("admin") ? "Pull" : "Ask an admin to pull"} the history that covers your task, and even your first run needs fewer questions.`;
  return html`<${Heading} title="Public histories" lead=${lead} />
    <${BankTabs} current="Public histories" />
    <div class="fields" role="search"><${Field} label="Task" type="search" placeholder="Such as gsm8k" ...${bind("search")} /></div>
    <${Loaded} from=${entries} view=${view} />
    <${Aside}>${"A pulled history guides runs that ask for one, as those of “faqserve run” do, and banks that borrow from it. Its models are never ranked, and are never a reference."}<//>`;
}
