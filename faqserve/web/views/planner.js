import { html } from "../vendor/htm-preact.js";
import { get, path, post, withQuery } from "../api.js";
import { useLoader, useMay } from "../hooks.js";
import { Problem, Progress } from "../ui.js";

/** The planner's answer for a width. Its first use on a version of a bank starts a job, which is waited for. */
export function usePlan(bank, width, level = 0.95, sampled = false) {
  const mayStart = useMay("evaluate");
  const address = path`banks/${bank?.name}/plan`;
  async function load() {
    const known = await get(withQuery(address, { width, level, sampled, version: bank.version }));
    return known.job || !mayStart ? known : post(address, { width, level, sampled, bank_version: bank.version });
  }
  const isWaiting = ({ job }) => ["queued", "running"].includes(job?.status);
  const isValid = bank && width > 0 && width < bank.scale[1] - bank.scale[0];
  return useLoader(isValid ? [address, bank.version, width, level, sampled].join() : null, load, (data) => (isWaiting(data) ? 700 : 0));
}

export function PlanEstimate({ from: { data, error } }) {
  if (error) return html`<${Problem} error=${error} />`;
  if (!data) return html`<p class="muted">Give a width to see how many labels it will take.</p>`;
  if (data.plan) return html`<p role="status">${data.plan.sentence}</p>`;
  if (!data.job) return html`<p class="muted">This version has no plan yet, and your token may not start one.</p>`;
  if (data.job.error) return html`<${Problem} error=${data.job.error} />`;
  return html`<${Progress} of=${data.job} label="Replaying earlier models" />`;
}
