//! A login that ends with this process, because there is no daemon and no store has it.

use kubecred_api::http::HttpPool;
use kubecred_protocol::Login;
use kubecred_sources::rancher;

use crate::runtime::block_on;

/// Dropping it deletes its Rancher token, which would otherwise stay on the server for up to a
/// month. The leases that were made from it keep working.
pub struct UnstoredLogin(pub Login);

impl Drop for UnstoredLogin {
    fn drop(&mut self) {
        // Nobody else has the token's secret, so a failed deletion is harmless.
        let _ = block_on(rancher::discard_login(&HttpPool::default(), &self.0));
    }
}
