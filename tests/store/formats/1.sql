-- What `populate` left in a ledger of format 1. Later releases must open it as it is.
BEGIN TRANSACTION;
CREATE TABLE drafts (
            namespace TEXT NOT NULL,
            id TEXT NOT NULL,
            saved DOUBLE PRECISION NOT NULL,
            body TEXT NOT NULL,
            PRIMARY KEY (namespace, id));
INSERT INTO "drafts" VALUES('default','8ebcf1c2a591febc35dd876d25a2b180',1.79821480929007506367e+09,'["<template>",{"<template>":"\nheat_template_version: 2021-04-16\nparameters: {phrase: {type: string, hidden: true}}\nresources:\n  word: {type: OS::Heat::Value, properties: {value: {get_param: phrase}}}\n  group:\n    type: OS::Heat::ResourceGroup\n    depends_on: word\n    properties: {count: 1, resource_def: {type: OS::Heat::RandomString}}\noutputs: {word: {value: {get_attr: [word, value]}}}\n"},{"parameters":{},"parameter_defaults":{},"resource_registry":{}},{"phrase":"correct-horse-battery 2"}]');
CREATE TABLE events (
            stack_id TEXT NOT NULL,
            cursor BIGINT NOT NULL,
            body TEXT NOT NULL,
            PRIMARY KEY (stack_id, cursor));
INSERT INTO "events" VALUES('7c8c8d63-eacb-4a21-a77d-12cd28b8ff2c',1,'[1,1798214809.1596386,"4adfc4ce-74f3-46ac-a961-56581e88627c","","","7c8c8d63-eacb-4a21-a77d-12cd28b8ff2c","CREATE_IN_PROGRESS","","status","7c8c8d63-eacb-4a21-a77d-12cd28b8ff2c"]');
INSERT INTO "events" VALUES('7c8c8d63-eacb-4a21-a77d-12cd28b8ff2c',2,'[2,1798214809.1658113,"4adfc4ce-74f3-46ac-a961-56581e88627c","word","OS::Heat::Value","","CREATE_IN_PROGRESS","","status","7c8c8d63-eacb-4a21-a77d-12cd28b8ff2c"]');
INSERT INTO "events" VALUES('7c8c8d63-eacb-4a21-a77d-12cd28b8ff2c',3,'[3,1798214809.1749375,"4adfc4ce-74f3-46ac-a961-56581e88627c","word","OS::Heat::Value","b52be9a1-b53c-48da-a0c9-f59435a8991f","CREATE_COMPLETE","","status","7c8c8d63-eacb-4a21-a77d-12cd28b8ff2c"]');
INSERT INTO "events" VALUES('7c8c8d63-eacb-4a21-a77d-12cd28b8ff2c',4,'[4,1798214809.1757164,"4adfc4ce-74f3-46ac-a961-56581e88627c","group","OS::Heat::ResourceGroup","6c1a4da5-a109-40ce-a6b8-1d67172a5bbd","CREATE_IN_PROGRESS","","status","7c8c8d63-eacb-4a21-a77d-12cd28b8ff2c"]');
INSERT INTO "events" VALUES('7c8c8d63-eacb-4a21-a77d-12cd28b8ff2c',5,'[5,1798214809.1760473,"4adfc4ce-74f3-46ac-a961-56581e88627c","group/0","OS::Heat::RandomString","","CREATE_IN_PROGRESS","","status","6c1a4da5-a109-40ce-a6b8-1d67172a5bbd"]');
INSERT INTO "events" VALUES('7c8c8d63-eacb-4a21-a77d-12cd28b8ff2c',6,'[6,1798214809.2033446,"4adfc4ce-74f3-46ac-a961-56581e88627c","group/0","OS::Heat::RandomString","6f1961c8-d102-462e-ab13-5201f1b8db11","CREATE_COMPLETE","","status","6c1a4da5-a109-40ce-a6b8-1d67172a5bbd"]');
INSERT INTO "events" VALUES('7c8c8d63-eacb-4a21-a77d-12cd28b8ff2c',7,'[7,1798214809.203555,"4adfc4ce-74f3-46ac-a961-56581e88627c","group","OS::Heat::ResourceGroup","6c1a4da5-a109-40ce-a6b8-1d67172a5bbd","CREATE_COMPLETE","","status","7c8c8d63-eacb-4a21-a77d-12cd28b8ff2c"]');
INSERT INTO "events" VALUES('7c8c8d63-eacb-4a21-a77d-12cd28b8ff2c',8,'[8,1798214809.2041051,"4adfc4ce-74f3-46ac-a961-56581e88627c","","","7c8c8d63-eacb-4a21-a77d-12cd28b8ff2c","CREATE_COMPLETE","","status","7c8c8d63-eacb-4a21-a77d-12cd28b8ff2c"]');
CREATE TABLE requests (
            id TEXT PRIMARY KEY,
            stack_id TEXT NOT NULL,
            number BIGINT NOT NULL,
            revision TEXT NOT NULL,
            is_open INTEGER NOT NULL,
            body TEXT NOT NULL);
INSERT INTO "requests" VALUES('4adfc4ce-74f3-46ac-a961-56581e88627c','7c8c8d63-eacb-4a21-a77d-12cd28b8ff2c',1,'38eea88cb820e5f7388a77463875e951',0,'{"id":"4adfc4ce-74f3-46ac-a961-56581e88627c","stack_id":"7c8c8d63-eacb-4a21-a77d-12cd28b8ff2c","verb":"apply","revision":"38eea88cb820e5f7388a77463875e951","options":{"edits":{"moves":{},"imports":{},"replace":[],"refresh":false,"adopt":null}},"actor":"","created":1798214809.0840325,"number":1,"first_event":0,"phase":"succeeded","prepared":true,"failures":[],"reason":"","ended":1798214809.2041173,"status":"CREATE_COMPLETE","last_event":8}');
INSERT INTO "requests" VALUES('d860e5f6-f492-4f87-a633-ff960240f869','7c8c8d63-eacb-4a21-a77d-12cd28b8ff2c',5,'',0,'{"id":"d860e5f6-f492-4f87-a633-ff960240f869","stack_id":"7c8c8d63-eacb-4a21-a77d-12cd28b8ff2c","verb":"signal","revision":"","options":{"path":"word","data":{"word":"correct-horse-battery"}},"actor":"","created":1798214809.2316625,"number":5,"first_event":8,"refusal":"Rejected","phase":"refused","reason":"word takes no signals: it is a OS::Heat::Value","ended":1798214809.2622056,"status":"CREATE_COMPLETE","last_event":8}');
CREATE TABLE resources (
            stack_id TEXT NOT NULL,
            id TEXT NOT NULL,
            nested_id TEXT,
            body TEXT NOT NULL,
            PRIMARY KEY (stack_id, id));
INSERT INTO "resources" VALUES('7c8c8d63-eacb-4a21-a77d-12cd28b8ff2c','532937bc-5cf3-4698-a536-83f5aa2a8681','6c1a4da5-a109-40ce-a6b8-1d67172a5bbd','{"id":"532937bc-5cf3-4698-a536-83f5aa2a8681","stack_id":"7c8c8d63-eacb-4a21-a77d-12cd28b8ff2c","name":"group","type":"OS::Heat::ResourceGroup","plugin":"OS::Heat::ResourceGroup","provider":"stoker","token":"22005480-5e1f-4539-aae7-d4223aa83d15","physical_name":"web-group-d4223aa83d15","properties":{"count":1,"resource_def":{"type":"OS::Heat::RandomString","properties":{},"metadata":{}},"index_var":"%index%","removal_policies":[],"removal_policies_mode":"append"},"run":"4adfc4ce-74f3-46ac-a961-56581e88627c","created":1798214809.1753397,"pending":"","started":1798214809.1757035,"nested":true,"physical_id":"6c1a4da5-a109-40ce-a6b8-1d67172a5bbd","protected":false,"requires":["075273d4-1f8e-45c1-aedc-730a65396e8a"],"action":"CREATE","state":"COMPLETE","updated":1798214809.203548,"metadata":{},"data":{"removed":[],"verdicts":{}},"stack":{"revision":"38eea88cb820e5f7388a77463875e951","outputs":{}},"secret":[],"secret_metadata":false,"lookups":{},"called":true,"exit":"92d29f78-075e-4e0a-a238-b6dcb3383a87"}');
INSERT INTO "resources" VALUES('7c8c8d63-eacb-4a21-a77d-12cd28b8ff2c','075273d4-1f8e-45c1-aedc-730a65396e8a',NULL,'{"id":"075273d4-1f8e-45c1-aedc-730a65396e8a","stack_id":"7c8c8d63-eacb-4a21-a77d-12cd28b8ff2c","name":"word","type":"OS::Heat::Value","plugin":"OS::Heat::Value","provider":"stoker","token":"e405fcec-e437-403a-a844-d43ec5a328a9","physical_name":"web-word-d43ec5a328a9","properties":{"value":"correct-horse-battery","type":null},"run":"4adfc4ce-74f3-46ac-a961-56581e88627c","created":1798214809.1655705,"schema_version":1,"metadata":{},"secret":["value"],"pending":"","started":1798214809.1655886,"secret_metadata":false,"action":"CREATE","state":"COMPLETE","updated":1798214809.1748261,"physical_id":"b52be9a1-b53c-48da-a0c9-f59435a8991f","doubt":false,"called":false,"secret_attributes":["value"],"attributes":{"value":"correct-horse-battery"}}');
INSERT INTO "resources" VALUES('7c8c8d63-eacb-4a21-a77d-12cd28b8ff2c','7f6e426b-aca9-4dfb-ae7e-069671a741f9',NULL,'{"id":"7f6e426b-aca9-4dfb-ae7e-069671a741f9","stack_id":"6c1a4da5-a109-40ce-a6b8-1d67172a5bbd","name":"0","type":"OS::Heat::RandomString","plugin":"OS::Heat::RandomString","provider":"stoker","token":"d532d362-6e91-4e58-ab22-3f9094c4266c","physical_name":"web-group-d4223aa83d15-0-3f9094c4266c","properties":{"length":32,"character_classes":[{"class":"lettersdigits","min":1}],"character_sequences":[],"salt":null},"run":"4adfc4ce-74f3-46ac-a961-56581e88627c","created":1798214809.1759913,"pending":"","started":1798214809.1760027,"requires":["532937bc-5cf3-4698-a536-83f5aa2a8681"],"metadata":{},"action":"CREATE","state":"COMPLETE","updated":1798214809.2033262,"data":{"value":"CKXYXYFfIQe9STcCRc87cge58zcz63EU"},"physical_id":"6f1961c8-d102-462e-ab13-5201f1b8db11","doubt":false,"called":false,"secret_attributes":["value"],"attributes":{"value":"CKXYXYFfIQe9STcCRc87cge58zcz63EU"},"reference":"CKXYXYFfIQe9STcCRc87cge58zcz63EU"}');
INSERT INTO "resources" VALUES('7c8c8d63-eacb-4a21-a77d-12cd28b8ff2c','92d29f78-075e-4e0a-a238-b6dcb3383a87',NULL,'{"id":"92d29f78-075e-4e0a-a238-b6dcb3383a87","stack_id":"7c8c8d63-eacb-4a21-a77d-12cd28b8ff2c","name":"group","hidden":true,"requires":["532937bc-5cf3-4698-a536-83f5aa2a8681","7f6e426b-aca9-4dfb-ae7e-069671a741f9"]}');
CREATE TABLE revisions (
            stack_id TEXT NOT NULL,
            id TEXT NOT NULL,
            body TEXT NOT NULL,
            PRIMARY KEY (stack_id, id));
INSERT INTO "revisions" VALUES('7c8c8d63-eacb-4a21-a77d-12cd28b8ff2c','38eea88cb820e5f7388a77463875e951','["<template>",{"<template>":"\nheat_template_version: 2021-04-16\nparameters: {phrase: {type: string, hidden: true}}\nresources:\n  word: {type: OS::Heat::Value, properties: {value: {get_param: phrase}}}\n  group:\n    type: OS::Heat::ResourceGroup\n    depends_on: word\n    properties: {count: 1, resource_def: {type: OS::Heat::RandomString}}\noutputs: {word: {value: {get_attr: [word, value]}}}\n"},{"parameters":{},"parameter_defaults":{},"resource_registry":{}},{"phrase":"correct-horse-battery"}]');
CREATE TABLE stack_bodies (stack_id TEXT PRIMARY KEY, body TEXT NOT NULL);
INSERT INTO "stack_bodies" VALUES('7c8c8d63-eacb-4a21-a77d-12cd28b8ff2c','{"id":"7c8c8d63-eacb-4a21-a77d-12cd28b8ff2c","namespace":"default","name":"web","action":"CREATE","state":"COMPLETE","created":1798214809.0840168,"updated":1798214809.2041001,"last_event":8,"signals":[],"rescale":[],"actor":"","timeout":null,"rollback":false,"tags":[],"goal":"38eea88cb820e5f7388a77463875e951","reached":true,"suspended":false,"run":"4adfc4ce-74f3-46ac-a961-56581e88627c","cleared":[],"waiting":{},"reason":"","description":"","parameters":{"phrase":"******"},"secrets":["correct-horse-battery"],"outputs":{"word":{"value":"correct-horse-battery","description":"","error":"","secret":true}},"good":"38eea88cb820e5f7388a77463875e951","moves":[],"imported":[]}');
CREATE TABLE stacks (
            id TEXT PRIMARY KEY,
            namespace TEXT NOT NULL,
            name TEXT NOT NULL,
            created DOUBLE PRECISION NOT NULL,
            deleted DOUBLE PRECISION,
            generation BIGINT NOT NULL DEFAULT 0,
            mail BIGINT NOT NULL DEFAULT 0,
            last_event BIGINT NOT NULL DEFAULT 0);
INSERT INTO "stacks" VALUES('7c8c8d63-eacb-4a21-a77d-12cd28b8ff2c','default','web',1.7982148090840167999e+09,NULL,2,6,8);
CREATE TABLE stoker_format (version INTEGER NOT NULL, seal TEXT);
INSERT INTO "stoker_format" VALUES(1,NULL);
CREATE UNIQUE INDEX live_stacks ON stacks (namespace, name) WHERE deleted IS NULL;
CREATE INDEX deleted_stacks ON stacks (deleted) WHERE deleted IS NOT NULL;
CREATE INDEX nested_stacks ON resources (nested_id) WHERE nested_id IS NOT NULL;
CREATE INDEX requests_of_stack ON requests (stack_id, is_open, number);
CREATE INDEX open_requests ON requests (stack_id) WHERE is_open = 1;
COMMIT;
