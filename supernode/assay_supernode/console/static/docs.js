// The REST API's reference, drawn from /openapi.json.

import { fill, h } from "./dom.js";
import { badge, card, heading, problem, prose, table } from "./parts.js";

const TONES = { get: "accent", post: "gold", delete: "bad" };
const LIMITS = {
  minimum: "at least", maximum: "at most", maxLength: "longest", maxItems: "most items", default: "default",
};

function kind(schema = {}) {
  if (schema.$ref) {
    const name = schema.$ref.split("/").pop();
    return h("a", { href: `#${name}` }, name);
  }
  if (schema.anyOf) return schema.anyOf.map((one, at) => [at > 0 && " or ", kind(one)]);
  if (schema.enum) return schema.enum.join(" | ");
  if (schema.type === "array") return ["list of ", kind(schema.items ?? schema.prefixItems?.[0])];
  return schema.format ?? schema.type ?? "anything";
}

function fields(rows) {
  const limits = (schema) => Object.entries(LIMITS).flatMap(([key, words]) => {
    const value = schema[key] ?? schema.anyOf?.[0][key];
    return value == null || value.length === 0 ? [] : [`${words} ${value}`];
  }).join(", ");
  return table([
    ["Name", (one) => [h("code", one.name), " ", one.required && badge("required")]],
    ["Type", (one) => kind(one.schema)],
    ["Meaning", (one) => [prose(one.schema.description ?? ""), h("p.muted.small", limits(one.schema))]],
  ], rows);
}

const content = (media = {}) => Object.entries(media).map(([type, { schema }], at) =>
  [at > 0 && " or ", schema?.$ref ? kind(schema) : h("code", type)]);

function operation(path, method, { description = "", parameters, requestBody, responses, security }) {
  const answers = Object.entries(responses).filter(([status]) => status.startsWith("2"));
  return h("details.operation",
    h("summary", badge(method.toUpperCase(), TONES[method]), h("code", path), h("span.muted", prose(description.split(/(?<=\.) /)[0]))),
    h("div.stack",
      description && h("p", prose(description)),
      parameters && fields(parameters),
      requestBody && h("p", "Body: ", content(requestBody.content)),
      answers.map(([status, answer]) => h("p", `Answers ${status} with `, content(answer.content))),
      h("pre", `curl${method === "get" ? "" : ` -X ${method.toUpperCase()}`}`,
        security && ' -H "Authorization: Bearer $ASSAY_TOKEN"',
        requestBody && " --json @body.json", ` ${location.origin}${path}`)));
}

const documentOf = (name, { description, properties = {}, required = [] }) =>
  h("section.card", { id: name }, h("h3", name), description && h("p.muted", prose(description)),
    fields(Object.entries(properties).map(([name, schema]) => ({ name, schema, required: required.includes(name) }))));

async function reference() {
  const api = await (await fetch("/openapi.json")).json();
  return [
    heading("REST API",
      prose("Send `Authorization: Bearer TOKEN`. An error is `application/problem+json` with a stable `code`."),
      h("a.button", { href: "/openapi.json" }, "OpenAPI"), h("a.button", { href: "/" }, "Console")),
    card("Routes", h("div", Object.entries(api.paths).map(([path, methods]) =>
      Object.entries(methods).map(([method, details]) => operation(path, method, details))))),
    h("h2", "Documents"),
    Object.entries(api.components.schemas).map(([name, schema]) => documentOf(name, schema)),
  ];
}

document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";
fill(document.body, h("main.alone", await reference().catch(problem)));
