<?xml version="1.0" encoding="UTF-8"?>
<!-- The jars under test. Nothing is built from this: scripts/with-spark copies each profile's jars to a directory. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>varve</groupId>
  <artifactId>spark-test-jars</artifactId>
  <version>0</version>
  <packaging>pom</packaging>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <version>3.11.0</version>
      </plugin>
    </plugins>
  </build>

  <profiles>
    <profile>
      <id>spark</id>
      <properties>
        <!-- Spark brings the rest of what these depend on, in the versions that it needs. -->
        <includeGroupIds>com.amazonaws,io.delta,io.unitycatalog,org.apache.hadoop,org.apache.spark,software.amazon</includeGroupIds>
        <excludeArtifactIds>hadoop-client-api,hadoop-client-runtime</excludeArtifactIds>
      </properties>
      <dependencies>
        <dependency>
          <!-- S3A, in the version of the Hadoop that pyspark bundles. -->
          <groupId>org.apache.hadoop</groupId>
          <artifactId>hadoop-aws</artifactId>
          <version>3.4.2</version>
        </dependency>
        <dependency>
          <!-- Lets Spark use S3A's committers. -->
          <groupId>org.apache.spark</groupId>
          <artifactId>spark-hadoop-cloud_2.13</artifactId>
          <version>4.1.4</version>
          <exclusions>
            <exclusion>
              <groupId>*</groupId>
              <artifactId>*</artifactId>
            </exclusion>
          </exclusions>
        </dependency>
        <dependency>
          <groupId>io.delta</groupId>
          <artifactId>delta-spark_4.1_2.13</artifactId>
          <version>4.4.1</version>
        </dependency>
        <dependency>
          <!-- The lakeFS file system's simple mode uses classes of AWS's first SDK, which Hadoop 3.4 has dropped. -->
          <groupId>com.amazonaws</groupId>
          <artifactId>aws-java-sdk-s3</artifactId>
          <version>1.12.797</version>
        </dependency>
      </dependencies>
    </profile>

    <profile>
      <id>iceberg</id>
      <properties>
        <excludeTransitive>true</excludeTransitive>
      </properties>
      <dependencies>
        <dependency>
          <groupId>org.apache.iceberg</groupId>
          <artifactId>iceberg-spark-runtime-4.1_2.13</artifactId>
          <version>1.12.0</version>
        </dependency>
        <dependency>
          <groupId>org.apache.iceberg</groupId>
          <artifactId>iceberg-aws-bundle</artifactId>
          <version>1.12.0</version>
        </dependency>
      </dependencies>
    </profile>

    <!-- Take no io.lakefs artifact that was released after lakeFS v1.84.0: later ones are not open source. -->
    <profile>
      <id>hadoop-lakefs</id>
      <dependencies>
        <dependency>
          <groupId>io.lakefs</groupId>
          <artifactId>hadoop-lakefs-assembly</artifactId>
          <version>0.18.0</version>
          <exclusions>
            <exclusion>
              <groupId>*</groupId>
              <artifactId>*</artifactId>
            </exclusion>
          </exclusions>
        </dependency>
      </dependencies>
    </profile>

    <profile>
      <id>sdk</id>
      <dependencies>
        <dependency>
          <groupId>io.lakefs</groupId>
          <artifactId>sdk</artifactId>
          <version>1.53.1</version>
        </dependency>
      </dependencies>
    </profile>
  </profiles>
</project>
