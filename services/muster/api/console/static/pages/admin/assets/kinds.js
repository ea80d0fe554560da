// The kinds of asset: each one's group, its route, the fields of its form, and its summary in the list.

import { joinText } from "../../../lib/format.js";
import { computeText } from "../../../lib/specs.js";

/**
 * A field's options. Its `type` may also be "variables", "sources" or "pairs". `of` is a group whose assets are the
 * choices, narrowed to a `kind`. `initial` is its value in a new asset, and `unset` what it means when left out.
 * @typedef {FieldOptions & { of?: AssetGroup, kind?: string, initial?: boolean, unset?: boolean }} Options
 */
/** @typedef {[path: string, label: string, options?: Options]} Field */
/** @typedef {{ group: AssetGroup, label?: string, path: Path, fields: Field[], summary(spec: Fields): string }} Kind */
/** @typedef {Extract<Api.Path<"POST">, `asset/${string}`>} Path */

const required = true;
const secret = { required, type: "password", autocomplete: "new-password" };
/** @type {(path: string) => Field} */
const mount = (path) => [path, "Mount at", { required, placeholder: "/data" }];
/** @type {(unset: boolean) => Field} */
const readOnly = (unset) => ["readOnly", "Read-only", { type: "checkbox", unset, wide: true }];
/** @type {(path: string) => Field} */
const variables = (path) => [path, "Environment variables", { type: "variables" }];
const quantity = { type: "number", min: 0 };

/** @type {(label: string, path: Path, fields: Field[]) => Kind} */
const credential = (label, path, fields) => ({
  group: "credentials",
  label,
  path,
  fields,
  summary: ({ url, keys }) => url ?? keys?.join(", "),
});
/** @type {(label: string, path: Path, from: Kind["summary"], fields: Field[]) => Kind} */
const source = (label, path, from, fields) => ({
  group: "sources",
  label,
  path,
  fields,
  summary: (spec) => joinText([from(spec), spec.mountPath ?? spec.path], " → "),
});

/** @type {Record<string, Kind>} */
export const KINDS = {
  environment: {
    group: "environments",
    path: "asset/environment",
    summary: ({ image }) => image,
    fields: [
      ["image", "Image", { required, wide: true, placeholder: "registry/image:tag" }],
      ["command", "Command"],
      ["args", "Arguments"],
      ["workingDir", "Working folder"],
      variables("environmentVariables"),
    ],
  },
  compute: {
    group: "compute",
    path: "asset/compute",
    summary: computeText,
    fields: [
      ["gpuDevicesRequest", "GPUs", quantity],
      ["gpuPortionRequest", "Fraction of each", { ...quantity, max: 1, hint: "Empty for whole GPUs." }],
      ["gpuMemoryRequest", "Or memory of each", { hint: "Such as 10G." }],
      ["cpuMemoryRequest", "Memory", { hint: "Such as 16G." }],
      ["cpuMemoryLimit", "Memory limit"],
      ["cpuCoreRequest", "CPUs", quantity],
      ["cpuCoreLimit", "CPU limit", quantity],
    ],
  },
  "workload-template": {
    group: "templates",
    path: "asset/workload-template",
    summary: ({ assets }) =>
      assets && joinText([assets.environment, assets.compute, ...assets.datasources].map((each) => each?.name), " + "),
    fields: [
      ["assets.environment", "Environment", { required, of: "environments" }],
      ["assets.compute", "Compute", { of: "compute" }],
      ["specificEnv.command", "Command", { placeholder: "The environment's" }],
      ["specificEnv.args", "Arguments", { placeholder: "The environment's" }],
      variables("specificEnv.environmentVariables"),
      ["assets.datasources", "Data sources", { type: "sources" }],
    ],
  },
  genericSecret: credential("Secret values", "asset/credentials/generic-secret", [
    ["keyValuePairs", "", { type: "pairs" }],
  ]),
  dockerRegistry: credential("Image registry", "asset/credentials/docker-registry", [
    ["url", "Registry", { required }],
    ["user", "User", { required }],
    ["password", "Password", secret],
  ]),
  accessKey: credential("Access key", "asset/credentials/access-key", [
    ["accessKeyId", "Access key id", { required }],
    ["secretAccessKey", "Secret access key", secret],
  ]),
  password: credential("User and password", "asset/credentials/password", [
    ["user", "User", { required }],
    ["password", "Password", secret],
  ]),
  pvc: source("Volume claim", "asset/datasource/pvc", ({ claimName }) => claimName, [
    ["claimName", "Claim"],
    mount("path"),
    ["claimInfo.size", "Size", { hint: "If it is to be made, such as 100G." }],
    ["claimInfo.storageClass", "Storage class"],
    ["existingPvc", "The project has this claim already", { type: "checkbox", initial: true, wide: true }],
    readOnly(false),
  ]),
  nfs: source("NFS", "asset/datasource/nfs", ({ server, path }) => `${server}:${path}`, [
    ["server", "Server", { required }],
    ["path", "Export", { required }],
    mount("mountPath"),
    readOnly(true),
  ]),
  s3: source("S3 bucket", "asset/datasource/s3", ({ bucket }) => bucket, [
    ["bucket", "Bucket", { required }],
    mount("path"),
    ["url", "Endpoint", { placeholder: "Amazon's" }],
    ["accessKeyAssetId", "Credential", { of: "credentials", kind: "accessKey" }],
  ]),
  git: source("Git repository", "asset/datasource/git", ({ repository }) => repository, [
    ["repository", "Repository", { required, wide: true }],
    ["branch", "Branch"],
    mount("path"),
    ["passwordAssetId", "Credential", { of: "credentials", kind: "password" }],
  ]),
  hostPath: source("Host path", "asset/datasource/host-path", ({ path }) => path, [
    ["path", "Path on the node", { required }],
    mount("mountPath"),
    readOnly(true),
  ]),
  "config-map": source("ConfigMap", "asset/datasource/config-map", ({ configMap }) => configMap, [
    ["configMap", "ConfigMap", { required }],
    mount("mountPath"),
  ]),
  "secret-volume": source("Credential as files", "asset/datasource/secrets", () => "", [
    ["credentialAssetId", "Credential", { required, of: "credentials" }],
    mount("mountPath"),
  ]),
};

/** @param {Asset} asset */
export function pathOf({ meta }) {
  const collection = meta.kind === "data-volume" ? "datavolumes" : KINDS[meta.kind].path;
  return /** @type {const} */ (`${collection}/${meta.id}`);
}
