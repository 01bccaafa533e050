//! `/v3/principals` and `/v3/users`, from which a client learns who has logged in.

use serde_json::{Value, json};

use super::http::{Reply, collection};
use super::state::State;
use super::{Provider, User};

/// A user of another provider than `local` is also a member of the group `staff`.
pub(super) fn list(state: &State, user: &User) -> Reply {
    let mut data = Vec::new();
    if user.provider != Provider::Local {
        let mut group = render(state, user, &format!("{}_group://staff", user.provider.id()));
        group["principalType"] = json!("group");
        group["loginName"] = json!("staff");
        group["name"] = json!("staff");
        group["me"] = json!(false);
        group["memberOf"] = json!(true);
        data.push(group);
    }
    data.push(render(state, user, &user.principal_id()));
    let mut list = collection(&state.url, "principal", data);
    list["actions"]["search"] = format!("{}/v3/principals?action=search", state.url).into();
    list.as_object_mut().expect("a collection is an object").remove("createTypes");
    Reply::json(200, &list)
}

fn render(state: &State, user: &User, id: &str) -> Value {
    let own = format!("{}/v3/principals/{}", state.url, id.replace('/', "%2F"));
    json!({
        "id": id, "type": "principal", "baseType": "principal", "creatorId": null,
        "links": {"self": own}, "loginName": user.name, "name": user.display_name, "me": true,
        "memberOf": false, "principalType": "user", "provider": user.provider.id(),
    })
}

/// `/v3/users?me=true`
pub(super) fn own_user(state: &State, user: &User) -> Reply {
    let mut own = json!({
        "id": user.id, "type": "user", "baseType": "user", "me": true, "enabled": true,
        "name": user.display_name, "principalIds": user.principal_ids(),
        "mustChangePassword": state.must_change_password.contains(&user.id),
    });
    if user.provider == Provider::Local {
        own["username"] = json!(user.name);
    }
    Reply::json(200, &collection(&state.url, "user", vec![own]))
}
