// The frame around every view: sign-in, navigation, the theme and the routes.

import { html, render, useEffect, useErrorBoundary, useRef, useState } from "./vendor/htm-preact.js";
import { post, request } from "./api.js";
import { Field } from "./forms.js";
import { Access, useAction, useFields, useMay, useResource } from "./hooks.js";
import { rememberPlaces, returnToPlace, takeNotes } from "./navigation.js";
import { hideMeaning } from "./terms.js";
import { Empty, Heading, Loaded, Notes, Problem } from "./ui.js";
import { Analyses } from "./views/analyses.js";
import { Bank } from "./views/bank.js";
import { Banks } from "./views/banks.js";
import { Catalogue } from "./views/catalogue.js";
import { Changes } from "./views/changes.js";
import { Grade } from "./views/grade.js";
import { Job, Jobs } from "./views/job.js";
import { Labelling, Labellings } from "./views/labels.js";
import { Leaderboard } from "./views/leaderboard.js";
import { NewAnalysis } from "./views/new-analysis.js";
import { NewLabelling } from "./views/new-labelling.js";
import { NewSession } from "./views/new-session.js";
import { NewRace, NewSuite } from "./views/new-study.js";
import { Scores } from "./views/scores.js";
import { Series } from "./views/series.js";
import { Session } from "./views/session.js";
import { Sessions } from "./views/sessions.js";
import { Studies } from "./views/studies.js";
import { Study } from "./views/study.js";
import { Upload } from "./views/upload.js";

const SECTIONS = { sessions: "Sessions", studies: "Suites and races", labels: "Labels", leaderboard: "Leaderboard", banks: "Banks", analyses: "Analyses" };

const forRole = (role, View) => (props) =>
  useMay(role)
    ? html`<${View} ...${props} />`
    : html`<${Heading} title="Your token may not do this" lead="This page needs a token with the role “${role}”. Ask whoever runs this server for one, then sign in with it." />`;

// The first part of the address: its section, its view, and its view when a name follows.
const ROUTES = new Map([
  ["sessions", ["sessions", Sessions, Session]],
  ["changes", ["sessions", undefined, Changes]],
  ["new-session", ["sessions", forRole("evaluate", NewSession)]],
  ["studies", ["studies", Studies, Study]],
  ["new-suite", ["studies", forRole("evaluate", NewSuite)]],
  ["new-race", ["studies", forRole("evaluate", NewRace)]],
  ["labels", ["labels", Labellings, Labelling]],
  ["new-labelling", ["labels", forRole("admin", NewLabelling)]],
  ["grade", ["labels", undefined, forRole("evaluate", Grade)]],
  ["leaderboard", ["leaderboard", Leaderboard, Leaderboard]],
  ["scores", ["leaderboard", Scores]],
  ["banks", ["banks", Banks, Bank]],
  ["series", ["banks", undefined, Series]],
  ["catalogue", ["banks", Catalogue]],
  ["upload", ["banks", forRole("admin", Upload)]],
  ["analyses", ["analyses", Analyses, forRole("evaluate", NewAnalysis)]],
  ["jobs", ["analyses", Jobs, Job]],
]);

function currentRoute() {
  const address = new URL(location.hash.slice(1).replace(/^[/\\]*/, "/"), "http://dashboard");
  const [, first, name] = address.pathname.split("/");
  const [section, plain, named] = ROUTES.get(first || "sessions") ?? [];
  const query = Object.fromEntries(address.searchParams);
  return { section, View: (name ? named : plain) ?? NoSuchPage, name, query, notes: takeNotes() };
}

const NoSuchPage = () => html`<${Empty} title="There is no such page"><a href="#/sessions">Go to the sessions</a><//>`;

function Theme() {
  const [theme, setTheme] = useState(localStorage.getItem("theme") ?? "system");
  useEffect(() => {
    localStorage.setItem("theme", (document.documentElement.dataset.theme = theme));
    dispatchEvent(new Event("theme"));
  }, [theme]);
  return html`<select aria-label="Theme" value=${theme} onInput=${(event) => setTheme(event.target.value)}>
    <option value="system">System</option><option value="light">Light</option><option value="dark">Dark</option>
  </select>`;
}

function SignIn({ onDone }) {
  const [values, bind] = useFields({});
  const signIn = useAction(() => post("access", { token: values.token.trim() }).then(onDone));
  return html`<${Heading} title="Sign in" lead="This server needs a token. Whoever runs it can make one with “faqserve token create”." />
    <form class="card" onSubmit=${signIn.run}>
      <${Field} label="Token" type="password" autocomplete="current-password" required ...${bind("token")} />
      <${Problem} error=${signIn.error} />
      <div><button class="primary" disabled=${signIn.busy}>Sign in</button></div>
    </form>`;
}

function Page({ route }) {
  const [error] = useErrorBoundary(console.error);
  useEffect(returnToPlace, []);
  if (error) return html`<${Empty} title="This page failed"><p role="alert">${error.message}</p><//>`;
  return html`<${Notes} notes=${route.notes} /><${route.View} name=${route.name} query=${route.query} />`;
}

function App() {
  const [route, setRoute] = useState(() => ({ ...currentRoute(), visit: 0 }));
  const access = useResource("access");
  const main = useRef();
  useEffect(() => {
    addEventListener("signed-out", access.reload);
    addEventListener("hashchange", () => {
      setRoute((last) => ({ ...currentRoute(), visit: last.visit + 1 }));
      hideMeaning();
      main.current.focus({ preventScroll: true });
    });
  }, []);
  const content = (caller) =>
    caller.required && !caller.role
      ? html`<${SignIn} onDone=${access.reload} />`
      : html`<${Access.Provider} value=${caller}><${Page} key=${route.visit} route=${route} /><//>`;
  return html`<button class="skip" onClick=${() => main.current.focus()}>Skip to the content</button>
    <header class="top">
      <a class="brand" href="#/sessions"><img src="web/icon.svg" alt="" width="22" height="22" />faqserve</a>
      <nav aria-label="Sections">
        ${Object.entries(SECTIONS).map(
          ([section, name]) => html`<a href="#/${section}" aria-current=${section === route.section ? "page" : undefined}>${name}</a>`,
        )}
      </nav>
      <div class="bar small">
        <a href="docs">API</a>
        <${Theme} />
        ${access.data?.required && access.data.role &&
        html`<button class="plain" onClick=${() => request("DELETE", "access").finally(access.reload)}>Sign out ${access.data.name}</button>`}
      </div>
    </header>
    <main ref=${main} tabindex="-1"><${Loaded} from=${access} view=${content} /></main>`;
}

matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => dispatchEvent(new Event("theme")));
rememberPlaces();
render(html`<${App} />`, document.getElementById("app"));
