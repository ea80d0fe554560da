// The dialog that creates and edits a notification channel.

import { patch, post } from "../../../lib/api.js";
import { h } from "../../../lib/dom.js";
import { dialog, toast } from "../../../ui/dialogs.js";
import { checkbox, field, nameField, selectField } from "../../../ui/fields.js";
import { choicesByLabel } from "../../../ui/filters.js";
import { showSecrets, splitList } from "../controls.js";

const SMTP_FIELDS = ["smtpHost", "smtpPort", "smtpTlsEnabled", "username", "password", "from", "fromDisplayName"];
/** `fields` are the API's `config`. @type {Record<string, { label: string, type: string, fields: string[] }>} */
export const FORMS = {
  slack: { label: "Slack webhook", type: "slack", fields: ["url"] },
  bot: { label: "Slack bot", type: "slack", fields: ["apiToken", "recipients"] },
  webhook: { label: "Signed webhook", type: "webhook", fields: ["url", "batch"] },
  email: { label: "E-mail", type: "email", fields: [...SMTP_FIELDS, "recipients", "directNotifications"] },
};
/** These never come back from the server, so one that is left empty stays as it is. */
const SECRETS = ["url", "apiToken", "password"];
/** The server's refusals name fields by their keys, and are shown with these instead. @type {Record<string, string>} */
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

/** @param {Api.Channel} channel */
export const formOf = ({ type, config }) => (type === "slack" && config.recipients?.length ? "bot" : type);

/** @param {Api.Channel} [channel] @param {boolean} [mayShare] */
export async function editChannel(channel, mayShare) {
  /** @type {Fields} */
  const stored = Object.fromEntries(Object.entries(channel?.config ?? {}).filter(([, value]) => value !== null));
  const defaults = { name: "", shared: false, batch: true, smtpPort: 587, smtpTlsEnabled: true };
  const form = channel ? formOf(channel) : "slack";
  const values = { ...defaults, ...stored, form, recipients: stored.recipients?.join(", ") ?? "" };

  const view = () => [
    !channel && h(".fields", nameField(values), selectField(values, "form", "Type", choicesByLabel(FORMS))),
    fieldsOf(values, channel),
    mayShare && checkbox(values, "shared", "Everyone may subscribe to it"),
  ];

  function submit() {
    const { name, form, shared } = values;
    const config = configOf(values);
    const saving = channel
      ? patch(`notification-channels/${channel.name}`, { config })
      : post("notification-channels", { name, type: FORMS[form].type, shared, config });
    return saving.catch((/** @type {Error} */ error) =>
      Promise.reject(new Error(error.message.replace(/^config\.(\w+)/, (path, key) => LABELS[key] ?? path)))
    );
  }

  const title = channel ? `Channel ${channel.name}` : "New channel";
  const saved = await dialog({ title, verb: channel ? "Save" : "Create", view, submit });
  if (saved?.signingSecret) {
    const advice = "The receiver checks each message's signature with it.";
    await showSecrets(`Secret of ${saved.name}`, advice, { "Signing secret": saved.signingSecret });
  } else if (saved) toast(`Saved channel ${saved.name}.`);
}

/** @param {Fields} values */
function configOf(values) {
  /** @type {Fields} */
  const typed = { ...values, recipients: splitList(values.recipients) };
  const given = FORMS[values.form].fields.filter((name) => typed[name] || !SECRETS.includes(name));
  const config = Object.fromEntries(given.map((name) => [name, typed[name]]));
  if (values.form === "email" && !values.username) config.password = "";
  if (values.rotate) config.signingSecret = "";
  return config;
}

/** @param {Fields} values @param {Api.Channel} [channel] */
function fieldsOf(values, channel) {
  /** @param {string} name @param {FieldOptions} [options] */
  const input = (name, options) => field(values, name, LABELS[name], options);
  /** @param {string} name @param {string} [example] @param {FieldOptions} [options] */
  const secret = (name, example, options) =>
    input(name, { required: !channel, maxlength: 2048, placeholder: channel ? "Unchanged" : example, ...options });
  /** @param {string} example @param {string} hint */
  const url = (example, hint) => secret("url", example, { type: "url", hint });
  const hidden = { type: "password", autocomplete: "new-password" };
  /** @type {Record<string, () => Child>} */
  const forms = {
    slack: () => url("https://hooks.slack.com/services/…", "Of an incoming webhook. It is kept encrypted."),
    bot: () => [
      secret("apiToken", "xoxb-…", { ...hidden, hint: "It needs chat:write, and is kept encrypted." }),
      field(values, "recipients", "Slack channels", { required: true, placeholder: "#ml, #ops" }),
    ],
    webhook: () => [
      url("https://ci.example.com/muster", "It gets CloudEvents, signed as Standard Webhooks specifies."),
      checkbox(values, "batch", "Send a burst of events in one request"),
      channel && checkbox(values, "rotate", "Make a new signing secret", { hint: "The old one is no longer used." }),
    ],
    email: () => [
      h(
        ".fields",
        input("smtpHost", { required: true }),
        input("smtpPort", { type: "number", min: 1, max: 65535, step: 1, required: true }),
      ),
      input("smtpTlsEnabled", { type: "checkbox" }),
      h(".fields", input("username"), secret("password", undefined, { ...hidden, required: false })),
      h(".fields", input("from", { type: "email", required: true }), input("fromDisplayName")),
      input("recipients", { required: !values.directNotifications, placeholder: "Addresses, with commas" }),
      checkbox(values, "directNotifications", "Also write to whoever subscribes"),
    ],
  };
  return forms[values.form]();
}
