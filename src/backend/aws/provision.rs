//! Creates the resources that a stack lacks. A table or queue that exists keeps its settings, which
//! a template or an operator may have chosen.

use std::time::Duration;

use aws_sdk_dynamodb::error::{BuildError, ProvideErrorMetadata};
use aws_sdk_dynamodb::operation::create_table::builders::CreateTableFluentBuilder;
use aws_sdk_dynamodb::types::{
    AttributeDefinition, GlobalSecondaryIndex, KeySchemaElement, KeyType, Projection, TableStatus,
};
use aws_sdk_s3::types::{
    BucketNamespace, CorsConfiguration, CorsRule, CreateBucketConfiguration,
    PublicAccessBlockConfiguration,
};
use aws_sdk_sqs::operation::create_queue::CreateQueueError;

use super::error::Resource;
use super::resources::{
    self, ACCOUNT_REGIONAL_SUFFIX, BILLING_MODE, DUE_INDEX, KeySchema, TABLE_KEY,
};
use super::store::Table;
use super::{BUCKET_VARIABLE, Stack};
use crate::domain::QUEUES;
use crate::ports::{DEAD_LETTER_QUEUE, PortError, PortResult};

const TABLE_CHECKS: u32 = 300;
const TABLE_CHECK_INTERVAL: Duration = Duration::from_secs(1);

impl Stack {
    /// Creates the table, the usual queues and the bucket, and returns once they can be used.
    pub async fn create(&self) -> PortResult<()> {
        self.create_table().await?;
        self.create_queues(&QUEUES).await?;
        self.create_bucket().await
    }

    /// Creates the dead-letter queue, and the named queues that overflow into it.
    pub async fn create_queues(&self, queues: &[&str]) -> PortResult<()> {
        self.create_queue(DEAD_LETTER_QUEUE, resources::dead_letter_queue()).await?;
        let dead_letter_arn = self.queues.arn(DEAD_LETTER_QUEUE).await?;
        for queue in queues {
            self.create_queue(queue, resources::work_queue(&dead_letter_arn)).await?;
        }
        Ok(())
    }

    /// Needs the queues first, unless the bucket was named outright. S3 encrypts every bucket.
    pub async fn create_bucket(&self) -> PortResult<()> {
        let (s3, region) = (&self.bucket.client, self.bucket.region.as_str());
        let name = self.bucket.name().await?;
        let resource = Resource::Bucket(name);

        // S3 refuses to be told its first region by name.
        let location = (region != "us-east-1").then(|| {
            CreateBucketConfiguration::builder().location_constraint(region.into()).build()
        });
        let namespace =
            name.ends_with(ACCOUNT_REGIONAL_SUFFIX).then_some(BucketNamespace::AccountRegional);
        let request = s3.create_bucket().bucket(name).set_bucket_namespace(namespace);
        match request.set_create_bucket_configuration(location).send().await {
            Err(error) if error.code() == Some("BucketAlreadyExists") => {
                return Err(PortError::Unusable(format!(
                    "{resource} belongs to another account; set {BUCKET_VARIABLE} to another name"
                )));
            }
            Err(error) if error.code() != Some("BucketAlreadyOwnedByYou") => {
                return Err(resource.failed(error));
            }
            _ => {}
        }

        let private = PublicAccessBlockConfiguration::builder()
            .block_public_acls(true)
            .block_public_policy(true)
            .ignore_public_acls(true)
            .restrict_public_buckets(true)
            .build();
        let request = s3.put_public_access_block().bucket(name);
        let answer = request.public_access_block_configuration(private).send().await;
        answer.map_err(|error| resource.failed(error))?;
        self.let_browsers_upload(name).await
    }

    /// The signature in the URL decides who may, so any page can be let through.
    async fn let_browsers_upload(&self, bucket: &str) -> PortResult<()> {
        let (s3, resource) = (&self.bucket.client, Resource::Bucket(bucket));
        match s3.get_bucket_cors().bucket(bucket).send().await {
            Err(error) if error.code() == Some("NoSuchCORSConfiguration") => {}
            rules => return rules.map(drop).map_err(|error| resource.failed(error)),
        }
        let rule = CorsRule::builder().allowed_methods("PUT").allowed_origins("*");
        let rules = rule.allowed_headers("*").build();
        let rules = rules.and_then(|rule| CorsConfiguration::builder().cors_rules(rule).build());
        let rules = rules.map_err(|error| resource.unaddressable(error))?;
        let answer = s3.put_bucket_cors().bucket(bucket).cors_configuration(rules).send().await;
        answer.map(drop).map_err(|error| resource.failed(error))
    }

    async fn create_queue(
        &self,
        queue: &str,
        attributes: resources::QueueAttributes,
    ) -> PortResult<()> {
        let name = self.queues.names.queue(queue);
        let attributes = attributes.into_iter().map(|(name, value)| (name.into(), value));
        let request = self.queues.client.create_queue().queue_name(&name);
        match request.set_attributes(Some(attributes.collect())).send().await {
            Err(error)
                if !error
                    .as_service_error()
                    .is_some_and(CreateQueueError::is_queue_name_exists) =>
            {
                Err(Resource::Queue(&name, queue).failed(error))
            }
            _ => Ok(()),
        }
    }

    async fn create_table(&self) -> PortResult<()> {
        let resource = self.table.resource();
        let request =
            table_definition(&self.table).map_err(|error| resource.unaddressable(error))?;
        if let Err(error) = request.send().await
            && error.code() != Some("ResourceInUseException")
        {
            return Err(resource.failed(error));
        }
        for _ in 0..TABLE_CHECKS {
            if self.table_is_ready().await? {
                return Ok(());
            }
            tokio::time::sleep(TABLE_CHECK_INTERVAL).await;
        }
        Err(resource.unavailable("it is not active yet"))
    }

    async fn table_is_ready(&self) -> PortResult<bool> {
        let resource = self.table.resource();
        let answer = self.table.client.describe_table().table_name(&self.table.name).send().await;
        let table = match answer {
            Ok(answer) => answer.table,
            // Descriptions lag behind creation.
            Err(error) if error.code() == Some("ResourceNotFoundException") => None,
            Err(error) => return Err(resource.failed(error)),
        };
        let Some(table) = table else { return Ok(false) };
        if !matches!(table.table_status(), Some(TableStatus::Active | TableStatus::Updating)) {
            return Ok(false);
        }
        let indexes = table.global_secondary_indexes();
        if !indexes.iter().any(|index| index.index_name() == Some(DUE_INDEX.name)) {
            return Err(PortError::Unusable(format!(
                "{resource} exists but is not promptmill's; set PROMPTMILL_STACK to another name"
            )));
        }
        Ok(true)
    }
}

fn table_definition(table: &Table) -> Result<CreateTableFluentBuilder, BuildError> {
    let attributes = [TABLE_KEY, DUE_INDEX.key].into_iter().flat_map(|key| [key.hash, key.range]);
    let attributes = attributes.map(|attribute| {
        let definition = AttributeDefinition::builder().attribute_name(attribute.name);
        definition.attribute_type(attribute.kind.into()).build()
    });
    let index = GlobalSecondaryIndex::builder()
        .index_name(DUE_INDEX.name)
        .set_key_schema(Some(key_elements(DUE_INDEX.key)?))
        .projection(Projection::builder().projection_type(DUE_INDEX.projection.into()).build())
        .build()?;
    Ok(table
        .client
        .create_table()
        .table_name(&table.name)
        .billing_mode(BILLING_MODE.into())
        .set_attribute_definitions(Some(attributes.collect::<Result<_, _>>()?))
        .set_key_schema(Some(key_elements(TABLE_KEY)?))
        .global_secondary_indexes(index))
}

fn key_elements(key: KeySchema) -> Result<Vec<KeySchemaElement>, BuildError> {
    let element =
        |name, role| KeySchemaElement::builder().attribute_name(name).key_type(role).build();
    Ok(vec![element(key.hash.name, KeyType::Hash)?, element(key.range.name, KeyType::Range)?])
}
