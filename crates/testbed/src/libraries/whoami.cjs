// Prints who the cluster says it is. The first argument is the folder where the library is installed.
const kubernetes = require(require.resolve("@kubernetes/client-node", { paths: [process.argv[2]] }));

const config = new kubernetes.KubeConfig();
config.loadFromFile(process.env.KUBECONFIG);
config
  .makeApiClient(kubernetes.AuthenticationV1Api)
  .createSelfSubjectReview({ body: {} })
  .then((review) => console.log(review.status.userInfo.username));
