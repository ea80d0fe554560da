// Each kind of asset: its group, its path below /api/v1/asset, the fields of its form, and its gist for the list.
//
// A field is `[path in the spec, label, options]`. Besides those of ui/fields.js, the options are `of` (a group whose
// assets are the choices, narrowed to a `kind`), `initial` (for a new asset), `unset` (what it means when left out),
// and the types "variables", "sources" and "pairs".

import { computeText } from "../../../lib/specs.js";

const required = true;
const secret = { required, type: "password", autocomplete: "new-password" };
const mount = (path) => [path, "Mount at", { required, placeholder: "/data" }];
const readOnly = (unset) => ["readOnly", "Read-only", { type: "checkbox", unset, wide: true }];
const variables = (path) => [path, "Environment variables", { type: "variables" }];
const count = { type: "number", min: 0 };

const credential = (label, path, fields) => ({
  group: "credentials",
  label,
  path: `credentials/${path}`,
  fields,
  gist: ({ url, keys }) => url ?? keys?.join(", "),
});
const source = (label, path, from, fields) => ({
  group: "sources",
  label,
  path: `datasource/${path}`,
  fields,
  gist: (spec) => [from(spec), spec.mountPath ?? spec.path].filter(Boolean).join(" → "),
});

export const KINDS = {
  environment: {
    group: "environments",
    path: "environment",
    gist: ({ image }) => image,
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
    path: "compute",
    gist: computeText,
    fields: [
      ["gpuDevicesRequest", "GPUs", count],
      ["gpuPortionRequest", "Fraction of each", { ...count, max: 1, hint: "Empty for whole GPUs." }],
      ["gpuMemoryRequest", "Or memory of each", { hint: "Such as 10G." }],
      ["cpuMemoryRequest", "Memory", { hint: "Such as 16G." }],
      ["cpuMemoryLimit", "Memory limit"],
      ["cpuCoreRequest", "CPUs", count],
      ["cpuCoreLimit", "CPU limit", count],
    ],
  },
  "workload-template": {
    group: "templates",
    path: "workload-template",
    gist: ({ assets }) =>
      assets &&
      [assets.environment, assets.compute, ...assets.datasources]
        .filter(Boolean)
        .map(({ name }) => name)
        .join(" + "),
    fields: [
      ["assets.environment", "Environment", { required, of: "environments" }],
      ["assets.compute", "Compute", { of: "compute" }],
      ["specificEnv.command", "Command", { placeholder: "The environment's" }],
      ["specificEnv.args", "Arguments", { placeholder: "The environment's" }],
      variables("specificEnv.environmentVariables"),
      ["assets.datasources", "Data sources", { type: "sources" }],
    ],
  },
  genericSecret: credential("Secret values", "generic-secret", [["keyValuePairs", "", { type: "pairs" }]]),
  dockerRegistry: credential("Image registry", "docker-registry", [
    ["url", "Registry", { required }],
    ["user", "User", { required }],
    ["password", "Password", secret],
  ]),
  accessKey: credential("Access key", "access-key", [
    ["accessKeyId", "Access key id", { required }],
    ["secretAccessKey", "Secret access key", secret],
  ]),
  password: credential("User and password", "password", [
    ["user", "User", { required }],
    ["password", "Password", secret],
  ]),
  pvc: source("Volume claim", "pvc", ({ claimName }) => claimName, [
    ["claimName", "Claim"],
    mount("path"),
    ["claimInfo.size", "Size", { hint: "If it is to be made, such as 100G." }],
    ["claimInfo.storageClass", "Storage class"],
    ["existingPvc", "The project has this claim already", { type: "checkbox", initial: true, wide: true }],
    readOnly(false),
  ]),
  nfs: source("NFS", "nfs", ({ server, path }) => `${server}:${path}`, [
    ["server", "Server", { required }],
    ["path", "Export", { required }],
    mount("mountPath"),
    readOnly(true),
  ]),
  s3: source("S3 bucket", "s3", ({ bucket }) => bucket, [
    ["bucket", "Bucket", { required }],
    mount("path"),
    ["url", "Endpoint", { placeholder: "Amazon's" }],
    ["accessKeyAssetId", "Credential", { of: "credentials", kind: "accessKey" }],
  ]),
  git: source("Git repository", "git", ({ repository }) => repository, [
    ["repository", "Repository", { required, wide: true }],
    ["branch", "Branch"],
    mount("path"),
    ["passwordAssetId", "Credential", { of: "credentials", kind: "password" }],
  ]),
  hostPath: source("Host path", "host-path", ({ path }) => path, [
    ["path", "Path on the node", { required }],
    mount("mountPath"),
    readOnly(true),
  ]),
  "config-map": source("ConfigMap", "config-map", ({ configMap }) => configMap, [
    ["configMap", "ConfigMap", { required }],
    mount("mountPath"),
  ]),
  "secret-volume": source("Credential as files", "secrets", () => "", [
    ["credentialAssetId", "Credential", { required, of: "credentials" }],
    mount("mountPath"),
  ]),
  "data-volume": {
    group: "volumes",
    gist: ({ originPvcName, sharedScopes }) =>
      `claim ${originPvcName}, shared with ${sharedScopes.map(({ scopeName }) => scopeName).join(", ") || "nobody"}`,
  },
};

export const pathOf = ({ meta }) =>
  KINDS[meta.kind].path ? `asset/${KINDS[meta.kind].path}/${meta.id}` : `datavolumes/${meta.id}`;
