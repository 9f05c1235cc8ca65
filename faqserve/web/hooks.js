import { createContext, useContext, useEffect, useState } from "./vendor/htm-preact.js";
import { get, withQuery } from "./api.js";

const ROLES = ["read", "evaluate", "admin"];
const RETRY_MS = 3000;
const PAGE = 50;

export const Access = createContext({ required: false, role: null });

export function useMay(role) {
  const access = useContext(Access);
  return !access.required || ROLES.indexOf(access.role) >= ROLES.indexOf(role);
}

/**
 * Runs `load` when `key` changes, and again `every(data)` milliseconds later while that is not zero.
 * The last data stays through a failure, and a failure of the server itself is retried.
 */
export function useLoader(key, load, every = () => 0) {
  const [state, setState] = useState({});
  const [round, setRound] = useState(0);
  useEffect(() => {
    if (key == null) return;
    let timer;
    let current = true;
    async function refresh(isFirst) {
      let wait = 1000;
      if (isFirst || !document.hidden) {
        try {
          const began = Date.now();
          const data = await load();
          if (current) setState({ key, data });
          // An answer that takes the server long is asked for less often.
          wait = every(data) && Math.max(every(data), 3 * (Date.now() - began));
        } catch (error) {
          if (current) setState((last) => ({ key, data: last.key === key && error.status !== 404 ? last.data : undefined, error }));
          wait = error.status === 0 || error.status === 429 || error.status >= 500 ? RETRY_MS : 0;
        }
      }
      if (current && wait) timer = setTimeout(refresh, wait);
    }
    refresh(true);
    return () => {
      current = false;
      clearTimeout(timer);
    };
  }, [key, round]);
  const fresh = state.key === key ? state : {};
  return { data: fresh.data, error: fresh.error, previous: state.data, reload: () => setRound((n) => n + 1) };
}

export const useResource = (address, every) => useLoader(address, () => get(address), every);

/** Something that the user sets off: whether it is under way, and why it failed. */
export function useAction(action) {
  const [state, setState] = useState({});
  async function run(event) {
    event?.preventDefault();
    setState({ busy: true });
    try {
      await action();
      setState({});
    } catch (error) {
      setState({ error });
    }
  }
  return { ...state, run };
}

/** The value once it has stopped changing, so that typing does not send a request for each key. */
export function useSettled(value, delay = 250) {
  const [settled, setSettled] = useState(value);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(value), delay);
    return () => clearTimeout(timer);
  }, [value]);
  return settled;
}

/** A form's values, and the properties that bind a control to one of them. */
export function useFields(initial, onChange = () => {}) {
  const [values, setValues] = useState(initial);
  const set = (name, value) => setValues((last) => ({ ...last, [name]: value }));
  useEffect(() => void onChange(values), [values]);
  const bind = (name) => ({ value: values[name] ?? "", onInput: (event) => set(name, event.target.value) });
  return [values, bind, set];
}

/** Fields that live in the address, so that a filtered view can be shared and reloaded. */
export function useQueryFields(query) {
  const page = location.hash.split("?")[0] || "#/sessions";
  return useFields(query, (values) => {
    if ((location.hash.split("?")[0] || page) === page) history.replaceState(history.state, "", withQuery(page, values));
  });
}

/** The filters and the page of a list from the server. A new filter starts at the first page. */
export function useListing(address, query, more = () => ({})) {
  const [values, bindField, set] = useQueryFields(query);
  const { page, ...wanted } = useSettled(values);
  const cursor = page?.split(",").at(-1);
  const list = useResource(withQuery(address, { ...wanted, ...more(wanted), limit: PAGE, cursor }), () => 2000);
  function bind(name) {
    const { value, onInput } = bindField(name);
    return { value, onInput: (event) => (set("page", ""), onInput(event)) };
  }
  const pager = { cursors: page, onTurn: (cursors) => (set("page", cursors), scrollTo(0, 0)) };
  return { list, bind, pager, wanted, isFiltered: Object.values(wanted).some(Boolean) };
}

export function useTitle(title) {
  useEffect(() => {
    document.title = `${title} · faqserve`;
  }, [title]);
}
