// What a person would see, worked out by Grafana's libraries. Each line of input is a call, and gets a line in reply.
// The little that only Grafana's server or its panel plugins do is imitated here, and marked so.
const readline = require("node:readline");
const { data, scenes, rxjs, transformV2, dataSources } = require("./libraries.cjs");

const theme = data.createTheme();
const COLORS = ["text", "green", "yellow", "orange", "red", "purple", "transparent"];
const hex = data.colorManipulator.asHexString;
const colorName = (color) =>
  COLORS.find((name) => hex(theme.visualization.getColorByName(name)) === hex(color)) ?? color;

// Imitated: the settings that a panel plugin registers. Grafana drops any other in silence, so `draw` refuses it.
const SETTINGS = {
  unit: data.stringOverrideProcessor,
  noValue: data.stringOverrideProcessor,
  thresholds: data.thresholdsOverrideProcessor,
  mappings: data.valueMappingsOverrideProcessor,
  links: data.dataLinksOverrideProcessor,
  color: data.identityOverrideProcessor,
  "custom.cellOptions": data.identityOverrideProcessor,
};
const fieldConfigRegistry = new data.FieldConfigOptionsRegistry(() =>
  Object.entries(SETTINGS).map(([id, process]) => {
    const path = id.replace("custom.", "");
    return { id, name: id, path, isCustom: path !== id, process, shouldApply: () => true };
  }),
);
const STOCK_THRESHOLDS = {
  mode: "absolute",
  steps: [
    { value: null, color: "green" },
    { value: 80, color: "red" },
  ],
};

data.standardTransformersRegistry.setInit(() =>
  [...new Set(Object.values(data.standardTransformers))].map((each) => ({ ...each, transformation: each })),
);

// Imitated: how Grafana makes the state of a variable from its JSON.
function stateOf({ name, type, current, multi, includeAll = false, allValue }) {
  const { value = "", text = "" } = current ?? {};
  return { name, type, value, text, options: [], isMulti: multi, includeAll, defaultToAll: includeAll, allValue };
}

class Picker extends scenes.MultiValueVariable {
  getValueOptions() {
    return rxjs.of(this.state.offered.map((value) => ({ label: value, value })));
  }
}

async function settled(variable, parameters) {
  variable.urlSync.updateFromUrl(parameters);
  await rxjs.lastValueFrom(variable.validateAndUpdate());
  return variable.state.value;
}

/** The values of a variable once the page has opened, given its options and the address's parameters. */
async function choose({ variable, options, parameters }) {
  return [await settled(new Picker({ ...stateOf(variable), offered: options }), parameters)].flat();
}

/** The name of the data source on which a dashboard opens. */
async function source({ variable, installed }) {
  dataSources.splice(0, Infinity, ...installed);
  const state = stateOf(variable);
  const defaultOptionEnabled = state.value === "default" && state.text === "default";
  const uid = await settled(
    new scenes.DataSourceVariable({ ...state, pluginId: variable.query, defaultOptionEnabled }),
    {},
  );
  return installed.find((each) => (uid === "default" ? each.isDefault : each.uid === uid)).name;
}

// Imitated: the server makes a frame of each series, and one with no fields of an empty reply.
function framesOf({ refId, legendFormat }, reply) {
  const frames = reply.map(({ metric, value, values = [value] }) => {
    const displayNameFromDS = legendFormat?.replace(/{{(\w+)}}/g, (_, label) => metric[label] ?? "") || undefined;
    // Rounded, or the last bit of a rate would decide between "4" and "4.00".
    const numbers = values.map(([, text]) => +Number(text.replace("Inf", "Infinity")).toPrecision(12));
    const fields = [
      { name: "Time", type: "time", values: values.map(([seconds]) => seconds * 1000) },
      { name: "Value", type: "number", values: numbers, labels: metric, config: { displayNameFromDS } },
    ];
    return data.createDataFrame({ refId, fields });
  });
  return frames.length ? frames : [data.createDataFrame({ refId, fields: [] })];
}

function replacerFor(variables, chosen) {
  const pickers = variables.map((each) => new Picker({ ...stateOf(each), value: chosen[each.name] ?? "default" }));
  const scene = new scenes.EmbeddedScene({
    $timeRange: new scenes.SceneTimeRange({ from: "now-1h", to: "now" }),
    $variables: new scenes.SceneVariableSet({ variables: pickers }),
  });
  return (text, scoped, format) => scenes.sceneGraph.interpolate(scene, text, scoped, format);
}

function shown(name, display, colored = true) {
  return { name, text: data.formattedValueToString(display), color: colored ? colorName(display.color) : "text" };
}

// Imitated: which of the libraries' results each panel plugin puts on the screen. A browser collapses spaces.
const VIEWS = {
  stat(frames, { fieldConfig, options }, replaceVariables) {
    const { reduceOptions, textMode, colorMode } = options;
    const figures = data.getFieldDisplayValues({ data: frames, fieldConfig, reduceOptions, theme, replaceVariables });
    const named = textMode === "value_and_name" || figures.length > 1;
    return figures.map(({ display }) => shown((named && display.title?.trim()) || "", display, colorMode !== "none"));
  },
  table(frames) {
    if (frames.length > 1) throw new Error("the table has a picker of frames, and shows only one");
    const [frame] = frames;
    const cell = (field, valueRowIndex) => {
      const value = field.values[valueRowIndex];
      const colored = field.config.custom?.cellOptions?.type === "color-text";
      const link = field.getLinks({ valueRowIndex })[0]?.href;
      return { ...shown(data.getFieldDisplayName(field, frame), field.display(value), colored), link, value };
    };
    return Array.from({ length: frame?.length ?? 0 }, (_, index) => frame.fields.map((field) => cell(field, index)));
  },
  timeseries: (frames) => lines(frames, false),
  "state-timeline": (frames) => lines(frames, true),
};

function lines(frames, colored) {
  return frames.flatMap((frame) =>
    frame.fields
      .filter((field) => field.type === "number")
      .map((field) => {
        const name = data.getFieldDisplayName(field, frame, frames).trim();
        return shown(name, field.display(field.values.at(-1)), colored);
      }),
  );
}

/** A panel, given Prometheus' reply to each of its queries. */
async function draw({ panel, replies, variables, chosen }) {
  const { custom, ...defaults } = panel.fieldConfig.defaults;
  const used = [...Object.keys(defaults), ...panel.fieldConfig.overrides.flatMap((o) => o.properties.map((p) => p.id))];
  const unknown = used.filter((id) => !(id in SETTINGS));
  if (unknown.length) throw new Error(`add ${unknown} to SETTINGS in show.cjs`);

  const fieldConfig = { ...panel.fieldConfig, defaults: { thresholds: STOCK_THRESHOLDS, ...defaults } };
  const replaceVariables = replacerFor(variables, chosen);
  const served = panel.targets.flatMap((target, index) => framesOf(target, replies[index]));
  const tabled = transformV2({ data: served }, { targets: panel.targets }, {}).data;
  const transformed = await rxjs.lastValueFrom(data.transformDataFrame(panel.transformations ?? [], tabled));
  const frames = data.applyFieldOverrides({
    data: transformed,
    fieldConfig,
    fieldConfigRegistry,
    theme,
    replaceVariables,
  });
  return VIEWS[panel.type](frames, { ...panel, fieldConfig }, replaceVariables);
}

async function serve() {
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const [name, parameters] = JSON.parse(line);
    const reply = await { choose, source, draw }[name](parameters).then(
      (result) => ({ result }),
      (error) => ({ error: error.stack }),
    );
    process.stdout.write(`${JSON.stringify(reply)}\n`);
  }
}

serve();
