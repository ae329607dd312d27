const byId = (id) => document.getElementById(id);
const whole = (number) => Math.round(number).toLocaleString("en");
const counted = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;
const moment = (time) => (time ? time.slice(0, 16).replace("T", " ") : "");

// Pages are built with this alone. It turns text into text nodes, so no data becomes markup.
function make(name, properties = {}, ...children) {
  const element = Object.assign(document.createElement(name), properties);
  element.append(...children.flat().filter((child) => child != null));
  return element;
}

const empty = (...text) => make("p", { className: "empty" }, ...text);
// A long route or spec may break at its punctuation, and never inside a word.
const code = (text) => make("code", {}, text.split(/(?<=[:,])|(?=\/)/).flatMap((part) => [part, make("wbr")]));

// A column is [heading, cell(row), class name].
function tableOf(columns, rows, whenEmpty) {
  if (!rows.length) return empty(whenEmpty);
  const line = (tag, content) =>
    make("tr", {}, columns.map((each) => make(tag, { className: each[2] ?? "" }, content(each))));
  const head = make("thead", {}, line("th", ([heading]) => heading));
  const body = make("tbody", {}, rows.map((row) => line("td", ([, cell]) => cell(row))));
  return make("div", { className: "scroll", tabIndex: 0 }, make("table", {}, head, body));
}

function factsOf(pairs) {
  const entries = pairs.flatMap(([name, value]) => [make("dt", {}, name), make("dd", {}, value)]);
  return make("dl", { className: "facts" }, entries);
}

async function api(method, path, body, { token = sessionStorage.token, signal } = {}) {
  const headers = body === undefined ? {} : { "Content-Type": "application/json" };
  if (token) headers.Authorization = `Bearer ${token}`;
  const response = await fetch(path, { method, headers, signal, body: JSON.stringify(body) })
    .catch(() => { throw new Error("The service did not answer. Check that it is running."); });
  if (response.ok) return response.json();
  const { detail = `The answer was HTTP ${response.status}.` } = await response.json().catch(() => ({}));
  if (!detail.startsWith?.("Authorization")) {
    throw new Error(detail.map?.((fault) => fault.msg).join(" ") ?? detail);
  }
  sessionStorage.removeItem("token");
  document.querySelector("main").hidden = byId("sign-out").hidden = true;
  byId("sign-in").hidden = false;
  throw new Error("That is not the admin token.");
}

const failure = (error) => make("p", { className: "warning failure", role: "alert" }, error.message);

// Fills an element with what `build` gives, or with why it failed. Only the latest call counts.
// A `quiet` one shows no "Loading…", and leaves the element alone if nothing has changed.
async function load(element, build, quiet = false) {
  const turn = element.turn = (element.turn ?? 0) + 1;
  const show = (content) => {
    const fresh = make("div", {}, content), focused = document.activeElement;
    if (turn !== element.turn || element.shown === fresh.innerHTML) return;
    element.shown = fresh.innerHTML;
    const hadFocus = element.contains(focused);
    element.replaceChildren(...fresh.childNodes);
    if (hadFocus) Object.assign(element, { tabIndex: -1 }).focus({ preventScroll: true });
  };
  if (!quiet || turn === 1) show(make("p", { className: "empty", role: "status" }, "Loading…"));
  try {
    show(await build());
  } catch (error) {
    show(failure(error));
  }
}

// Runs what a button does, once at a time, and puts any failure beside it.
async function act(button, action) {
  if (button.ariaDisabled === "true") return;
  button.parentNode.querySelector(".failure")?.remove();
  button.ariaDisabled = "true"; // `disabled` would drop the focus
  try {
    await action();
  } catch (error) {
    button.parentNode.append(failure(error));
  }
  button.ariaDisabled = null;
}

byId("sign-in").onsubmit = (event) => {
  event.preventDefault();
  act(event.target.querySelector("button"), async () => {
    const token = byId("token").value.trim().replace(/^Bearer\s+/i, "");
    if (/[^!-~]/.test(token)) {
      throw new Error("A token has no spaces, curly quotes or accents. Paste it by itself.");
    }
    await api("GET", "items?n=1", undefined, { token }); // which works while the store is down
    sessionStorage.token = token;
    location.reload();
  });
};
byId("sign-out").hidden = !sessionStorage.token;
byId("sign-out").onclick = () => {
  sessionStorage.removeItem("token");
  location.reload();
};
