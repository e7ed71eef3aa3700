//! Reads and writes single objects.

use json_patch::jsonptr::PointerBuf;
use json_patch::{AddOperation, PatchOperation, ReplaceOperation, TestOperation};
use kube::api::{DeleteParams, GetParams, Patch, PatchParams, PostParams, Preconditions};
use model::kind::{Key, Kind};
use model::meta::Meta;
use model::object::Object;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::api::{Api, Request, collection, collection_of};
use crate::error::ApiError;
use crate::list::Partial;

impl Api {
    pub async fn get(&self, key: &Key) -> Result<Object, ApiError> {
        self.object(key.kind, collection_of(key).get(&key.name, &GetParams::default())?).await
    }

    /// For a kind that has no slim view.
    pub async fn get_as<T: DeserializeOwned>(&self, key: &Key) -> Result<T, ApiError> {
        self.json(collection_of(key).get(&key.name, &GetParams::default())?).await
    }

    pub async fn create(
        &self,
        kind: Kind,
        namespace: &str,
        json: Vec<u8>,
    ) -> Result<Object, ApiError> {
        self.object(kind, collection(kind, Some(namespace)).create(&PostParams::default(), json)?)
            .await
    }

    /// For an object that the caller has no more use for.
    pub async fn create_unread(
        &self,
        kind: Kind,
        namespace: &str,
        json: Vec<u8>,
    ) -> Result<(), ApiError> {
        self.unread(collection(kind, Some(namespace)).create(&PostParams::default(), json)?).await
    }

    pub async fn create_as<T: DeserializeOwned>(
        &self,
        kind: Kind,
        namespace: &str,
        object: &impl Serialize,
    ) -> Result<T, ApiError> {
        self.json(
            collection(kind, Some(namespace)).create(&PostParams::default(), encode(object)?)?,
        )
        .await
    }

    /// Fails with a conflict unless the stored object has the resource version of `object`.
    pub async fn replace<T: Serialize + DeserializeOwned>(
        &self,
        key: &Key,
        object: &T,
    ) -> Result<T, ApiError> {
        self.json(collection_of(key).replace(&key.name, &PostParams::default(), encode(object)?)?)
            .await
    }

    /// Creates the object, or replaces it if it has a resource version. Returns its metadata.
    pub async fn put(
        &self,
        key: &Key,
        object: &impl Serialize,
        exists: bool,
    ) -> Result<Meta, ApiError> {
        let (collection, params) = (collection_of(key), PostParams::default());
        let request = match exists {
            true => collection.replace(&key.name, &params, encode(object)?)?,
            false => collection.create(&params, encode(object)?)?,
        };
        self.metadata(request).await
    }

    /// Adds to the lists that a built-in kind merges, such as `ownerReferences`.
    pub async fn strategic_patch(&self, key: &Key, patch: &Value) -> Result<Meta, ApiError> {
        let (params, patch) = (PatchParams::default(), Patch::Strategic(patch));
        self.metadata(collection_of(key).patch(&key.name, &params, &patch)?).await
    }

    async fn metadata(&self, request: Request) -> Result<Meta, ApiError> {
        self.accepting("PartialObjectMetadata").json(request).await.map(|it: Partial| it.metadata)
    }

    /// A reply cannot be empty, so this asks for the shortest.
    async fn unread(&self, request: Request) -> Result<(), ApiError> {
        self.accepting("PartialObjectMetadata").call(request).await.map(drop)
    }

    /// `None` if there is no such object.
    pub async fn find<T: DeserializeOwned>(&self, key: &Key) -> Result<Option<T>, ApiError> {
        match self.get_as(key).await {
            Err(error) if error.is_not_found() => Ok(None),
            found => found.map(Some),
        }
    }

    /// For an object whose name is never used again. Also succeeds if the object is already gone.
    pub async fn delete_by_name(&self, key: &Key) -> Result<(), ApiError> {
        match self.unread(collection_of(key).delete(&key.name, &DeleteParams::background())?).await
        {
            Err(error) if !error.is_not_found() => Err(error),
            _ => Ok(()),
        }
    }

    pub async fn merge_patch(&self, key: &Key, patch: &Value) -> Result<Object, ApiError> {
        self.object(
            key.kind,
            collection_of(key).patch(&key.name, &PatchParams::default(), &Patch::Merge(patch))?,
        )
        .await
    }

    pub async fn merge_patch_status(&self, key: &Key, patch: &Value) -> Result<Meta, ApiError> {
        let (params, patch) = (PatchParams::default(), Patch::Merge(patch));
        let request = collection_of(key).patch_subresource("status", &key.name, &params, &patch)?;
        self.metadata(request).await
    }

    /// Sets the value at each JSON Pointer. Fails with a conflict unless the object has this UID.
    pub async fn set_fields(
        &self,
        key: &Key,
        uid: &str,
        fields: &[(String, Value)],
        is_status: bool,
    ) -> Result<Object, ApiError> {
        let path = PointerBuf::from_tokens(["metadata", "uid"]);
        let mut operations = vec![PatchOperation::Test(TestOperation { path, value: uid.into() })];
        for (pointer, value) in fields {
            let path = PointerBuf::parse(pointer).map_err(ApiError::caused_by)?;
            operations.push(PatchOperation::Add(AddOperation { path, value: value.clone() }));
        }
        let patch = Patch::<&Value>::Json(json_patch::Patch(operations));
        let (collection, params) = (collection_of(key), PatchParams::default());
        let request = match is_status {
            true => collection.patch_subresource("status", &key.name, &params, &patch)?,
            false => collection.patch(&key.name, &params, &patch)?,
        };
        self.object(key.kind, request).await.map_err(|error| match error.is_patch_inapplicable() {
            true => ApiError::new(409, "the object has been replaced or changed since it was read"),
            false => error,
        })
    }

    /// Fails with a conflict unless the object is still at resource version `version`.
    pub async fn replace_status(
        &self,
        key: &Key,
        version: &str,
        status: Value,
    ) -> Result<Object, ApiError> {
        let path = PointerBuf::from_tokens(["metadata", "resourceVersion"]);
        let patch = Patch::<&Value>::Json(json_patch::Patch(vec![
            PatchOperation::Replace(ReplaceOperation { path, value: version.into() }),
            PatchOperation::Add(AddOperation {
                path: PointerBuf::from_tokens(["status"]),
                value: status,
            }),
        ]));
        let request = collection_of(key).patch_subresource(
            "status",
            &key.name,
            &PatchParams::default(),
            &patch,
        )?;
        drop(patch);
        self.object(key.kind, request).await
    }

    /// Also succeeds if the object with this UID is already gone.
    pub async fn delete(
        &self,
        key: &Key,
        uid: &str,
        grace_seconds: Option<i64>,
        is_foreground: bool,
    ) -> Result<(), ApiError> {
        let options = DeleteParams {
            preconditions: Some(Preconditions {
                uid: Some(uid.to_owned()),
                resource_version: None,
            }),
            grace_period_seconds: grace_seconds.and_then(|seconds| seconds.try_into().ok()),
            ..if is_foreground { DeleteParams::foreground() } else { DeleteParams::background() }
        };
        match self.unread(collection_of(key).delete(&key.name, &options)?).await {
            Err(error) if !error.is_not_found() && !error.is_uid_conflict() => Err(error),
            _ => Ok(()),
        }
    }

    async fn object(&self, kind: Kind, request: Request) -> Result<Object, ApiError> {
        Object::decode(kind, &self.call(request).await?)
            .map_err(|error| ApiError::unreadable(kind, &error))
    }
}

pub(crate) fn encode(object: &impl Serialize) -> Result<Vec<u8>, ApiError> {
    serde_json::to_vec(object).map_err(ApiError::caused_by)
}
