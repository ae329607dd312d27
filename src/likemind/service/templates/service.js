const byId = (id) => document.getElementById(id);
const whole = (number) => Math.round(number).toLocaleString("en");
const moment = (time) => (time ? time.slice(0, 16).replace("T", " ") : "");

// Pages are built with this alone. It turns text into text nodes, so no data becomes markup.
function make(name, properties = {}, ...children) {
  const element = Object.assign(document.createElement(name), properties);
  element.append(...children.flat().filter((child) => child != null));
  return element;
}

// A column is [heading, cell(row), class name].
function tableOf(columns, rows, whenEmpty) {
  if (!rows.length) return make("p", { className: "empty" }, whenEmpty);
  const line = (tag, content) =>
    make("tr", {}, columns.map((each) => make(tag, { className: each[2] ?? "" }, content(each))));
  const head = make("thead", {}, line("th", ([heading]) => heading));
  const body = make("tbody", {}, rows.map((row) => line("td", ([, cell]) => cell(row))));
  return make("div", { className: "scroll" }, make("table", {}, head, body));
}

function factsOf(pairs) {
  const entries = pairs.flatMap(([name, value]) => [make("dt", {}, name), make("dd", {}, value)]);
  return make("dl", { className: "facts" }, entries);
}

async function api(method, path, body) {
  const headers = body === undefined ? {} : { "Content-Type": "application/json" };
  if (sessionStorage.token) headers.Authorization = `Bearer ${sessionStorage.token}`;
  const response = await fetch(path, { method, headers, body: JSON.stringify(body) });
  if (response.status === 401 || response.status === 403) byId("sign-in").hidden = false;
  const answer = await response.json();
  if (response.ok) return answer;
  throw new Error(answer.detail.map?.((fault) => fault.msg).join(" ") ?? answer.detail);
}

// The action, with its failure shown at the top of the page.
function reported(action) {
  return async (event) => {
    event?.preventDefault?.();
    try {
      await action();
      byId("problem").hidden = true;
    } catch (error) {
      byId("problem").textContent = error.message;
      byId("problem").hidden = !byId("sign-in").hidden && !sessionStorage.token;
    }
  };
}

byId("sign-in").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.token = byId("token").value.trim();
  location.reload();
};
