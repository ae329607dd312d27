let schemas = {};
const resolved = (schema) => (schema.$ref ? schemas[schema.$ref.split("/").pop()] : schema);

function typeOf(given) {
  const schema = resolved(given);
  if (schema.anyOf) return schema.anyOf.map(typeOf).filter((name) => name !== "null").join(" or ");
  if (schema.enum) return schema.enum.join(" or ");
  if (schema.type === "array") return `list of ${typeOf(schema.items)}`;
  const range = "maximum" in schema ? `, ${whole(schema.minimum)} to ${whole(schema.maximum)}` : "";
  return (schema.format ?? schema.type ?? "any") + range;
}

// Each field of a body, with those of the objects inside it.
function fieldsOf(given, prefix = "") {
  const schema = resolved(given);
  if (schema.anyOf) return schema.anyOf.flatMap((each) => fieldsOf(each, prefix));
  if (schema.items) return fieldsOf(schema.items, prefix);
  return Object.entries(schema.properties ?? {}).flatMap(([name, field]) => [
    { ...field, name: prefix + name, schema: field, required: schema.required?.includes(name) },
    ...fieldsOf(field, `${prefix}${name}.`),
  ]);
}

function exampleOf(given) {
  const schema = resolved(given);
  if (schema.examples) return schema.examples[0];
  return schema.items ? [exampleOf(schema.items)] : {};
}

function fieldTable(title, fields, ...more) {
  return fields.length ? [make("h3", {}, title), tableOf([
    ["Name", (field) => [make("code", {}, field.name), field.required ? " *" : ""], "tight"],
    ["Type", (field) => typeOf(field.schema)],
    ["Meaning", (field) => field.description],
    ...more,
  ], fields)] : [];
}

function operationOf(method, path, operation) {
  const inputs = new Map((operation.parameters ?? []).map((each) => [each, make("input", {
    ariaLabel: each.name, required: each.required, placeholder: each.schema.default ?? "",
  })]));
  const body = operation.requestBody?.content["application/json"].schema;
  const success = operation.responses["200"]?.content["application/json"]?.schema ?? {};
  const text = body && make("textarea",
    { ariaLabel: "Body", rows: 7, value: JSON.stringify(exampleOf(body), null, 2) });
  const output = make("pre", { hidden: true });
  const onsubmit = reported(async () => {
    let address = path.slice(1);
    const query = new URLSearchParams();
    for (const [{ name, in: place }, { value }] of inputs) {
      if (place === "path") address = address.replace(`{${name}}`, encodeURIComponent(value));
      else if (value) query.append(name, value);
    }
    const response = await send(method, `${address}?${query}`, text?.value);
    const isJson = response.headers.get("Content-Type") === "application/json";
    const shown = isJson ? JSON.stringify(await response.json(), null, 2) : await response.text();
    Object.assign(output, { hidden: false, textContent: `${response.status}\n${shown}` });
  });
  const tokens = operation.security.flatMap(Object.keys).join(" or ") || "none";
  return make("details", { className: "card operation", id: operation.operationId },
    make("summary", {},
      make("span", { className: "badge method" }, method), make("code", {}, path),
      make("span", { className: "note" }, operation.description.split(". ")[0].replace(/\.$/, ""))),
    make("form", { onsubmit },
      make("p", {}, `${operation.description} Token: ${tokens}.`),
      fieldTable("Parameters", [...inputs.keys()], ["Value", (each) => inputs.get(each)]),
      fieldTable("Body", body ? fieldsOf(body) : []), text,
      make("button", { className: "primary" }, "Send"), output,
      fieldTable("Answer", fieldsOf(success))));
}

reported(async () => {
  const { paths, components } = await api("GET", "openapi.json");
  schemas = components.schemas;
  const topics = {};
  for (const [path, methods] of Object.entries(paths)) {
    for (const [method, operation] of Object.entries(methods)) {
      (topics[operation.tags[0]] ??= []).push(operationOf(method.toUpperCase(), path, operation));
    }
  }
  for (const [topic, operations] of Object.entries(topics)) {
    byId("operations").append(make("h2", {}, topic), ...operations);
  }
})();
