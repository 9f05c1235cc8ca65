import { html, useRef } from "../vendor/htm-preact.js";
import { get, path, post, withQuery } from "../api.js";
import { useLoader, useMay, useSettled } from "../hooks.js";
import { explained } from "../terms.js";
import { Problem, Progress } from "../ui.js";

const isOpen = (job) => ["queued", "running"].includes(job?.status);

/** The planner's answer for `width`, `budget` and the like. Its first use on a version starts a job. */
export function usePlan(bank, wanted) {
  const mayStart = useMay("evaluate");
  const started = useRef({}).current;
  const hasALimit = wanted.width != null || wanted.budget != null;
  const asked = bank && hasALimit ? withQuery(path`banks/${bank.name}/plan`, { ...wanted, version: bank.version }) : null;
  const address = useSettled(asked) === asked ? asked : null;
  async function load() {
    const known = await get(address);
    if (known.job || !mayStart) return known;
    // The server forgets a job that failed, and would start it again without end.
    const kind = [bank.name, bank.version, wanted.sampled, wanted.paired].join();
    if (started[kind]) return { ...known, job: await get(path`jobs/${started[kind]}`) };
    const begun = await post(path`banks/${bank.name}/plan`, { ...wanted, bank_version: bank.version });
    started[kind] = begun.job.id;
    return begun;
  }
  const { data, error } = useLoader(address, load, ({ job }) => (isOpen(job) ? 700 : 0));
  return { data, error, hasALimit };
}

export function PlanEstimate({ from: { data, error, hasALimit }, otherwise = "Give a width to see how many questions it will take." }) {
  if (!hasALimit) return html`<p class="muted">${explained(otherwise)}</p>`;
  if (error) return html`<p class="muted" role="status">${error.message}</p>`;
  if (!data) return html`<p class="muted">Working out the cost…</p>`;
  if (data.plan) return html`<p role="status">${explained(data.plan.sentence)}</p>`;
  if (!data.job) return html`<p class="muted">This version has no plan yet, and your token may not start one.</p>`;
  if (data.job.error) return html`<${Problem} error=${data.job.error} />`;
  return html`<${Progress} of=${data.job} label="Replaying earlier models" />`;
}
