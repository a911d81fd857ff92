// Loads Grafana's libraries outside a browser. ./install fetches them.
const fs = require("node:fs");
const path = require("node:path");
const vm = require("node:vm");
const { JSDOM } = require("jsdom");

const { window } = new JSDOM("", { url: "http://localhost/" });
for (const name of ["window", "document", "navigator"]) {
  Object.defineProperty(globalThis, name, { value: window[name], configurable: true });
}
globalThis.IntersectionObserver = class {};
console.log = console.error; // the standard output is for replies

/** The data sources that Grafana is taken to have. */
const dataSources = [];

const REAL = /^(@grafana\/(data|schema)|lodash|react|rxjs|rxjs\/operators)$/;
const STAND_INS = {
  uuid: { v4: require("node:crypto").randomUUID },
  "@grafana/runtime": {
    config: { featureToggles: {}, bootData: { user: {} } },
    getDataSourceSrv: () => ({ getList: () => dataSources }),
    locationService: { getSearchObject: () => ({}) },
  },
};

/** Any other import is for drawing on a screen, and does nothing here. */
const inert = new Proxy(function () {}, {
  get: (target, key) => (key === "prototype" ? target[key] : inert),
  apply: () => inert,
});

function load(file, toCommonJs = (source) => source) {
  const filename = path.join(__dirname, "node_modules", file);
  const imported = (name) => (REAL.test(name) ? require(name) : (STAND_INS[name] ?? inert));
  const source = toCommonJs(fs.readFileSync(filename, "utf8"));
  const exported = {};
  vm.compileFunction(source, ["require", "exports"], { filename })(imported, exported);
  return exported;
}

const { transformV2 } = load("@grafana/prometheus/dist/esm/result_transformer.mjs", (source) =>
  source
    .replace(/^import (\{.*\}) from ('.*');$/gm, "const $1 = require($2);")
    .replace(/^export (\{.*\});$/m, "Object.assign(exports, $1);"),
);

module.exports = {
  data: require("@grafana/data"),
  rxjs: require("rxjs"),
  scenes: load("@grafana/scenes/dist/index.js"),
  transformV2,
  dataSources,
};
