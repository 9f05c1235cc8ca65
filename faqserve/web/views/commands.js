// Commands to copy. What a page cannot know is a field above the command, so that it runs as it is copied.

import { html, useContext } from "../vendor/htm-preact.js";
import { Copyable } from "../actions.js";
import { path, serverUrl } from "../api.js";
import { Field } from "../forms.js";
import { Access, useFields, useResource } from "../hooks.js";
import { Aside } from "../ui.js";

/** Single quotes keep any text as one word in a POSIX shell. */
const quoted = (text) => (/^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);
const flag = (name, value) => `--${name}${value.startsWith("-") ? "=" : " "}${quoted(value)}`;
const line = (...parts) => parts.filter(Boolean).join(" ");
const here = () => flag("url", serverUrl());

/** Each field is `name: [label, value at first, hint]`, and `write` makes the command from their values. */
function Command({ fields = {}, write, about, isPython }) {
  const asked = Object.entries(fields).filter(([, field]) => field);
  const [typed, bind] = useFields({});
  const values = Object.fromEntries(asked.map(([name, [, usual]]) => [name, typed[name]?.trim() || usual]));
  const { required } = useContext(Access);
  const token = !required ? "" : isPython ? `, token="YOUR_TOKEN"` : "export FAQSERVE_TOKEN=YOUR_TOKEN\n";
  const client = `from faqserve_client import Client\n\nclient = Client(${JSON.stringify(serverUrl())}${token})\n`;
  // The fields may stand in another form, which Enter would send.
  return html`${asked.length > 0 &&
    html`<div class="fields" onKeyDown=${(event) => event.key === "Enter" && event.target.matches("input") && event.preventDefault()}>
      ${asked.map(([name, [label, usual, hint]]) => html`<${Field} key=${name} label=${label} hint=${hint} placeholder=${usual} ...${bind(name)} />`)}
    </div>`}
    ${about && html`<p class="muted small">${about}</p>`}
    ${required && html`<p class="muted small">This server needs a token: put yours in the place of YOUR_TOKEN.</p>`}
    <${Copyable} text=${(isPython ? client : token) + write(values)} />`;
}

function Choice({ commands }) {
  const [{ harness }, bind] = useFields({ harness: Object.keys(commands)[0] });
  return html`<div class="stack">
    <div class="fields"><${Field} label="What scores the questions" options=${Object.keys(commands)} ...${bind("harness")} /></div>
    <${Command} key=${harness} ...${commands[harness]} />
  </div>`;
}

const spending = (settings) => [settings.max_cost != null && "cost", settings.max_tokens_total != null && "tokens"].filter(Boolean);

function inPython(call, settings, parameters) {
  const more = [...spending(settings), Object.keys(settings.metrics ?? {}).length && "metrics"].filter(Boolean);
  const gives = more.length ? `a faqserve_client.Observation with the score and its ${more.join(" and ")}` : "the score";
  const paired = settings.baseline ? ", and grade_baseline does the same for the baseline" : "";
  return {
    isPython: true,
    about: `Your function grade(${parameters}) gives ${gives}${paired}. A question has .id, .text and .data.`,
    write: () => `result = client.${call}, score=grade${settings.baseline ? ", baseline_score=grade_baseline" : ""})`,
  };
}

function throughPipes(session) {
  const { id, baseline } = session;
  const fields = ["score", ...spending(session), ...(Object.keys(session.metrics).length ? ["metrics"] : [])];
  const keys = ["id", "draw", ...fields, ...(baseline ? fields.map((key) => `baseline_${key}`) : [])];
  return {
    fields: { grader: ["Your grader's command", "YOUR_GRADER"] },
    about: `The grader reads a line of JSON for each question, and prints one with ${keys.map((key) => `"${key}"`).join(", ")}. The loop first takes back any questions that are out: for a second worker, leave out its first line.`,
    write: ({ grader }) =>
      `first=--reclaim\nwhile batch=$(faqserve-client ask ${id} ${here()} --count 16 $first) && first= && [ -n "$batch" ]; do\n` +
      `  printf '%s\\n' "$batch" | ${grader} | faqserve-client tell ${id} ${here()} || break\ndone`,
  };
}

function inWaves(session) {
  const { id, model, baseline } = session;
  return {
    fields: { program: ["Your program's command", `YOUR_PROGRAM ${baseline ? "{model} " : ""}{ids} {results}`] },
    about: `It is started once for each wave. {ids} is a file with an id on each line, and the program writes a line of JSON with ${["id", "score", ...spending(session)].map((key) => `"${key}"`).join(", ")} for each to the file {results}.`,
    write: ({ program }) => line("faqserve-client command", here(), flag("session", id), flag("model", model), baseline && flag("baseline-model", baseline), "--", program),
  };
}

function forRunners(session, settings) {
  const { id, model, baseline } = session;
  const priced = session.max_cost != null;
  const price = (name, label) => ({ [name]: [label, "IN OUT", "Of a million tokens in, then out, such as 0.15 0.6."] });
  const prices = priced ? { ...price("price", "Price"), ...(baseline && price("baselinePrice", "The baseline's price")) } : {};
  const pair = (name, text) => text && line(`--${name}`, ...text.split(/[\s,]+/).map(quoted));
  const runner = (name, fields, flags) => ({
    fields: { ...fields, ...prices },
    write: (values) =>
      line(`faqserve-client ${name}`, here(), flag("session", id), ...flags(values), pair("price", values.price), pair("baseline-price", values.baselinePrice)),
  });
  const task = (harness, hint) => ["Task", (settings.harness === harness && settings.task) || "TASK", hint];
  const models = (label, prefix = "") => ({ model: [label, prefix + model], baseline: baseline && ["The same for the baseline", prefix + baseline] });
  const second = (name, values) => baseline && flag(name, values.baseline);
  return {
    "lm-evaluation-harness": runner(
      "lm-eval",
      { task: task("lm-eval", "As for --tasks."), kind: ["Kind of model", "hf", "As for --model."], ...models("Model arguments", "pretrained="), folder: ["Folder of your own tasks", "", "Empty for a built-in task."] },
      (values) => [flag("tasks", String(values.task)), flag("model", values.kind), flag("model_args", values.model), second("baseline_model_args", values), values.folder && flag("include_path", values.folder)],
    ),
    Inspect: runner("inspect", { task: task("inspect", "A file, or a name such as inspect_evals/gsm8k."), ...models("Model, as Inspect names it") }, (values) => [
      quoted(String(values.task)),
      flag("model", values.model),
      second("baseline-model", values),
    ]),
    Harbor: runner(
      "harbor",
      { flags: ["Harbor's flags", "-d DATASET -a AGENT", "As for harbor run, without the model."], ...models("Model, as Harbor names it") },
      (values) => [values.flags, flag("model", values.model), second("baseline-model", values)],
    ),
    "An OpenAI-compatible endpoint": runner("endpoint", { address: ["The endpoint's address", "BASE_URL", "Such as http://127.0.0.1:8080/v1."], ...models("Model, as the endpoint names it") }, (values) => [
      flag("base-url", values.address),
      flag("model", values.model),
      second("baseline-model", values),
    ]),
  };
}

export function SessionCommands({ session }) {
  const settings = useResource(path`banks/${session.bank}?version=${session.bank_version}`).data?.settings ?? {};
  const commands = {
    "Your own Python function": inPython(`evaluate(session_id="${session.id}"`, session, "question"),
    ...forRunners(session, settings),
    "Any program, a wave at a time": inWaves(session),
    "Any program, through pipes": throughPipes(session),
  };
  return html`<${Choice} commands=${commands} />`;
}

export function StudyCommands({ study: { id, kind, settings } }) {
  const [call, member] = kind === "suite" ? ["evaluate_suite", "task"] : ["select_best", "model"];
  return html`<div class="stack">
    <${Command} ...${inPython(`${call}(study_id="${id}"`, settings, `${member}, question`)} />
    <${Aside}>${`If a harness began this ${kind}, give its command again, with --study ${id} at the end.`}<//>
  </div>`;
}

export function FirstCommand() {
  const fields = {
    model: ["Model", "HuggingFaceTB/SmolLM2-135M-Instruct", "A name on Hugging Face, or a folder."],
    task: ["Task", "gsm8k", "As lm-eval names it."],
  };
  const write = ({ model, task }) =>
    line("faqserve run lm-eval", here(), "--model hf", flag("model_args", `pretrained=${model}`), flag("tasks", task), "--width 0.05");
  return html`<${Command} fields=${fields} write=${write} />`;
}

export function RepliesCommand({ report, reference }) {
  const write = () => line("faqserve-client flips", report.session, reference && flag("reference", reference), "--send-outputs", here());
  return html`<div class="stack close"><${Command} write=${write} about="Run this on that machine, and the server keeps a copy of them." /></div>`;
}

export function LogsCommand({ bank }) {
  const write = ({ logs }) => line("faqserve bank add", quoted(bank || "BANK"), quoted(logs), here());
  const about = "This command reads the logs on your own machine, and sends only the scores and the questions.";
  return html`<${Command} fields=${{ logs: ["Folder of the logs", "LOGS"] }} write=${write} about=${about} />`;
}
