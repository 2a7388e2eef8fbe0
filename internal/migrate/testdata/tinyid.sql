INSERT INTO `tiny_id_info` VALUES (1,'plain',1,100001,100000,1,0,NOW(),NOW(),2),(2,'odd',1,200001,100000,2,1,NOW(),NOW(),3);
INSERT INTO `tiny_id_token` VALUES (1,'sample-token-a','plain','',NOW(),NOW()),(2,'sample-token-a','odd','',NOW(),NOW());
INSERT INTO `tiny_id_token` VALUES (3,'sample-token-b','odd','',NOW(),NOW());
