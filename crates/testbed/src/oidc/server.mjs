// oidc-provider over TLS, with a person who agrees to everything and controls under /test/.
import { generateKeyPairSync, randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { json } from 'node:stream/consumers';
import { SignJWT } from 'jose';
import Provider from 'oidc-provider';

const { port, certificate, key, life, secret } = JSON.parse(process.env.SETTINGS);
const issuer = `https://127.0.0.1:${port}`;
const seen = {
  logins: 0, refreshes: [], revoked: 0, clientTokens: 0, jobTokens: 0, secrets: [], devicePolls: [],
  refusedSecrets: 0, deviceSecrets: [], forms: 0, failedHandshakes: 0,
};
const controls = {
  user: 'ann', fault: null, refusal: null, secretsInForm: false, reply: null, formCookie: null,
};
const webClients = [];
const records = new Map();
let keys = [newKey()];
let provider = newProvider();

function newKey() {
  const { privateKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
  return { ...privateKey.export({ format: 'jwk' }), kid: randomUUID(), alg: 'RS256' };
}

// The records outlast a provider, which is made anew when its keys change.
function adapter(model) {
  const own = () => [...records].filter(([name]) => name.startsWith(`${model}:`));
  const findBy = (field) => async (value) => own().find(([, it]) => it[field] === value)?.[1];
  return {
    upsert: async (id, payload) => void records.set(`${model}:${id}`, payload),
    find: async (id) => records.get(`${model}:${id}`),
    findByUid: findBy('uid'),
    findByUserCode: findBy('userCode'),
    destroy: async (id) => void records.delete(`${model}:${id}`),
    async consume(id) {
      records.get(`${model}:${id}`).consumed = Math.floor(Date.now() / 1000);
    },
    async revokeByGrantId(id) {
      own().filter(([, it]) => it.grantId === id).forEach(([name]) => records.delete(name));
    },
  };
}

function newProvider() {
  const personal = {
    application_type: 'native',
    redirect_uris: ['http://localhost'],
    grant_types: ['authorization_code', 'refresh_token', 'urn:ietf:params:oauth:grant-type:device_code'],
  };
  const robot = { grant_types: ['client_credentials'], redirect_uris: [], response_types: [] };
  const method = controls.secretsInForm ? 'client_secret_post' : 'client_secret_basic';
  const secretive = { client_secret: secret, token_endpoint_auth_method: method };
  const made = new Provider(issuer, {
    adapter,
    ...(controls.secretsInForm && { clientAuthMethods: ['none', method] }),
    clients: [
      { ...personal, client_id: 'kube', token_endpoint_auth_method: 'none' },
      { ...personal, ...secretive, client_id: 'confidential' },
      { ...robot, ...secretive, client_id: 'robot' },
      ...webClients,
    ],
    jwks: { keys },
    cookies: { keys: [secret] },
    findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub }) }),
    pkce: { required: () => true },
    rotateRefreshToken: true,
    ttl: { IdToken: life, AccessToken: life, ClientCredentials: life },
    features: {
      devInteractions: { enabled: false },
      clientCredentials: { enabled: true },
      deviceFlow: { enabled: true },
      revocation: { enabled: true },
      resourceIndicators: {
        defaultResource: (_, client) => (client.clientId === 'robot' ? 'urn:cluster' : undefined),
        getResourceServerInfo: () => ({ scope: '', audience: 'kube', accessTokenFormat: 'jwt' }),
      },
    },
  });
  made.use(observe);
  return made;
}

async function observe(ctx, next) {
  if (ctx.path === '/jwks' && controls.fault === 'keys-down') {
    ctx.status = 503;
    return;
  }
  if (ctx.path === '/token' && controls.refusal) {
    Object.assign(ctx, { status: controls.refusal.status, body: { error: controls.refusal.error } });
    return;
  }
  // oidc-provider itself takes either way, whatever it offers.
  if ((controls.secretsInForm || controls.fault === 'form-only') && ctx.get('authorization')) {
    refuseSecret(ctx);
    return;
  }
  if (ctx.path === '/token' && controls.reply) {
    Object.assign(ctx, controls.reply);
    return;
  }
  await next();
  imitate(ctx);
  const { route, params } = ctx.oidc ?? {};
  if (route === 'revocation' && ctx.status === 200) seen.revoked += 1;
  if (route !== 'token') return;
  if (params?.device_code) seen.devicePolls.push(Date.now());
  if (controls.fault === 'slow-down' && ctx.body.error === 'authorization_pending') {
    ctx.body = { error: 'slow_down' };
  }
  if (ctx.body.refresh_token) seen.secrets.push(ctx.body.refresh_token);
  if (params?.grant_type === 'refresh_token') {
    seen.refreshes.push(params.refresh_token);
    spoil(ctx);
  } else if (ctx.status === 200) {
    seen[params.grant_type === 'client_credentials' ? 'clientTokens' : 'logins'] += 1;
  }
}

function refuseSecret(ctx) {
  seen.refusedSecrets += 1;
  Object.assign(ctx, { status: 401, body: { error: 'invalid_client' } });
}

// The habits of issuers that the tests cannot run.
function imitate(ctx) {
  const { route, body: form } = ctx.oidc ?? {};
  if (route === 'device_authorization') seen.deviceSecrets.push(form?.client_secret ?? '');
  if (controls.fault === 'header-only' && form?.client_secret) refuseSecret(ctx);
  if (controls.fault === 'no-openid' && form?.scope?.includes('openid')) {
    const error_description = "Cannot request 'openid' scopes using client credentials.";
    Object.assign(ctx, { status: 400, body: { error: 'invalid_scope', error_description } });
  }
  if (controls.fault === 'leading-zero' && route === 'jwks') {
    const padded = (n) => Buffer.concat([Buffer.of(0), Buffer.from(n, 'base64url')]).toString('base64url');
    ctx.body = { keys: ctx.body.keys.map((it) => ({ ...it, n: padded(it.n) })) };
  }
}

function spoil(ctx) {
  if (controls.fault === 'bad-signature') ctx.body.id_token = `${ctx.body.id_token.slice(0, -6)}AAAAAA`;
  if (controls.fault === 'no-id-token') delete ctx.body.id_token;
  if (controls.fault === 'lost-reply') ctx.req.socket.destroy();
}

async function agree(request, response) {
  seen.forms += 1;
  if (controls.formCookie) {
    response.writeHead(200, { 'set-cookie': controls.formCookie, refresh: '1' }).end('Log in');
    return;
  }
  const { params, session, grantId } = await provider.interactionDetails(request, response);
  const accountId = session?.accountId ?? controls.user;
  const grant = (grantId && await provider.Grant.find(grantId))
    || new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  // As with Keycloak, the session's cookie lasts only until the browser closes.
  const result = { login: { accountId, remember: false }, consent: { grantId: await grant.save() } };
  await provider.interactionFinished(request, response, result);
}

const actions = {
  seen: () => seen,
  set: (changes) => Object.assign(controls, changes),
  sign: ({ sub, aud, seconds }) => sign(sub, aud, seconds),
  rotate({ keepOld }) {
    keys = [newKey(), ...(keepOld ? keys : [])];
    provider = newProvider();
    return keys[0].kid;
  },
  'secrets-in-form'() {
    controls.secretsInForm = true;
    provider = newProvider();
  },
  'add-client'(client) {
    webClients.push(client);
    provider = newProvider();
  },
  'end-grants': () => records.clear(),
  rename({ accountId }) {
    for (const record of records.values()) record.accountId &&= accountId;
  },
};

function sign(sub, aud, seconds) {
  const iat = Math.floor(Date.now() / 1000);
  return new SignJWT({ iss: issuer, sub, aud, iat, exp: iat + seconds, jti: randomUUID() })
    .setProtectedHeader({ alg: 'RS256', kid: keys[0].kid })
    .sign(keys[0]);
}

// The request endpoint of GitHub Actions. The bearer `job-NAME` gets a token for that subject.
async function jobToken(request, response, url) {
  const job = /^bearer (job-\S+)$/i.exec(request.headers.authorization)?.[1];
  if (!job || !url.searchParams.has('api-version')) return response.writeHead(401).end();
  seen.jobTokens += 1;
  const value = await sign(job, url.searchParams.get('audience') ?? 'https://github.com/org', life);
  return response.end(JSON.stringify({ value }));
}

createServer({ cert: readFileSync(certificate), key: readFileSync(key) }, async (request, response) => {
  const url = new URL(request.url, issuer);
  const [, first, second] = url.pathname.split('/');
  if (first === 'test') {
    return response.end(JSON.stringify(await actions[second](await json(request)) ?? null));
  }
  if (first === 'job-token') return jobToken(request, response, url);
  if (first === 'interaction') return agree(request, response);
  // Under another name, discovery gives an issuer that is not the one asked for.
  if (first === 'alias') request.url = request.url.replace('/alias', '');
  return provider.callback()(request, response);
}).on('tlsClientError', () => seen.failedHandshakes++).listen(port, '127.0.0.1');

// Standard input closes when the test ends, however it ends.
process.stdin.on('end', () => process.exit()).resume();
