// Making and changing a channel. Its secrets never come back from the server, so one that is left empty stays.

import { patch, post } from "../../../lib/api.js";
import { h } from "../../../lib/dom.js";
import { dialog, toast } from "../../../ui/dialogs.js";
import { field } from "../../../ui/fields.js";
import { showOnce, words } from "../controls.js";

/** `takes` is the fields of the API's `config`. */
export const FORMS = {
  slack: { label: "Slack webhook", type: "slack", takes: ["url"] },
  bot: { label: "Slack bot", type: "slack", takes: ["apiToken", "recipients"] },
  webhook: { label: "Signed webhook", type: "webhook", takes: ["url", "batch"] },
  email: {
    label: "E-mail",
    type: "email",
    takes: [
      "smtpHost",
      "smtpPort",
      "smtpTlsEnabled",
      "username",
      "password",
      "from",
      "fromDisplayName",
      "recipients",
      "directNotifications",
    ],
  },
};
const SECRETS = ["url", "apiToken", "password"];
/** The server's refusals name fields by their keys, and are shown with these instead. */
const LABELS = {
  url: "URL",
  apiToken: "Bot token",
  recipients: "Recipients",
  smtpHost: "Mail server",
  smtpPort: "Port",
  smtpTlsEnabled: "Require TLS",
  username: "User name",
  password: "Password",
  from: "From",
  fromDisplayName: "Sender's name",
};

export const formOf = ({ type, config }) => (type === "slack" && config.recipients?.length ? "bot" : type);

export async function editChannel(channel, mayShare) {
  const stored = Object.fromEntries(Object.entries(channel?.config ?? {}).filter(([, value]) => value !== null));
  const defaults = { name: "", shared: false, batch: true, smtpPort: 587, smtpTlsEnabled: true };
  const values = {
    ...defaults,
    ...stored,
    form: channel ? formOf(channel) : "slack",
    recipients: stored.recipients?.join(", ") ?? "",
  };

  const view = () => [
    !channel &&
      h(
        ".fields",
        field(values, "name", "Name", {
          required: true,
          maxlength: 63,
          pattern: "[a-z0-9]([\\-a-z0-9]*[a-z0-9])?",
          hint: "Lower-case letters, digits and dashes.",
        }),
        field(values, "form", "Type", {
          type: "select",
          options: Object.entries(FORMS).map(([key, { label }]) => [key, label]),
        }),
      ),
    fieldsOf(values, channel),
    mayShare && field(values, "shared", "Everyone may subscribe to it", { type: "checkbox" }),
  ];

  function submit() {
    const { name, form, shared } = values;
    const config = configOf(values);
    const saving = channel
      ? patch(`notification-channels/${channel.name}`, { config })
      : post("notification-channels", { name, type: FORMS[form].type, shared, config });
    return saving.catch((error) =>
      Promise.reject(new Error(error.message.replace(/^config\.(\w+)/, (path, key) => LABELS[key] ?? path))),
    );
  }

  const saved = await dialog({
    title: channel ? `Channel ${channel.name}` : "New channel",
    verb: channel ? "Save" : "Create",
    view,
    submit,
  });
  if (saved?.signingSecret)
    await showOnce(`Secret of ${saved.name}`, "The receiver checks each message's signature with it.", {
      "Signing secret": saved.signingSecret,
    });
  else if (saved) toast(`Saved channel ${saved.name}.`);
}

function configOf(values) {
  const typed = { ...values, recipients: words(values.recipients) };
  const given = FORMS[values.form].takes.filter((name) => typed[name] || !SECRETS.includes(name));
  const config = Object.fromEntries(given.map((name) => [name, typed[name]]));
  if (values.form === "email" && !values.username) config.password = "";
  if (values.rotate) config.signingSecret = "";
  return config;
}

function fieldsOf(values, channel) {
  const text = (name, label, options) => field(values, name, label, options);
  const check = (name, label, hint) => field(values, name, label, { type: "checkbox", hint });
  const secret = (name, label, { placeholder, ...options }) =>
    text(name, label, {
      required: !channel,
      maxlength: 2048,
      placeholder: channel ? "Unchanged" : placeholder,
      ...options,
    });
  const hidden = { type: "password", autocomplete: "new-password" };
  return {
    slack: () =>
      secret("url", LABELS.url, {
        type: "url",
        placeholder: "https://hooks.slack.com/services/…",
        hint: "Of an incoming webhook. It is kept encrypted.",
      }),
    bot: () => [
      secret("apiToken", LABELS.apiToken, {
        ...hidden,
        placeholder: "xoxb-…",
        hint: "It needs chat:write, and is kept encrypted.",
      }),
      text("recipients", "Slack channels", { required: true, placeholder: "#ml, #ops" }),
    ],
    webhook: () => [
      secret("url", LABELS.url, {
        type: "url",
        placeholder: "https://ci.example.com/muster",
        hint: "It gets CloudEvents, signed as Standard Webhooks specifies.",
      }),
      check("batch", "Send a burst of events in one request"),
      channel && check("rotate", "Make a new signing secret", "The old one is no longer used."),
    ],
    email: () => [
      h(
        ".fields",
        text("smtpHost", LABELS.smtpHost, { required: true }),
        text("smtpPort", LABELS.smtpPort, { type: "number", min: 1, max: 65535, step: 1, required: true }),
      ),
      check("smtpTlsEnabled", LABELS.smtpTlsEnabled),
      h(
        ".fields",
        text("username", LABELS.username),
        secret("password", LABELS.password, { ...hidden, required: false }),
      ),
      h(
        ".fields",
        text("from", LABELS.from, { type: "email", required: true }),
        text("fromDisplayName", LABELS.fromDisplayName),
      ),
      text("recipients", LABELS.recipients, {
        required: !values.directNotifications,
        placeholder: "Addresses, with commas",
      }),
      check("directNotifications", "Also write to whoever subscribes"),
    ],
  }[values.form]();
}
