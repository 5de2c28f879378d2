// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {Assay} from "../src/Assay.sol";
import {Blocks} from "../src/Blocks.sol";
import {Datasets} from "../src/Datasets.sol";
import {Members} from "../src/Members.sol";
import {Block, Cost, Records, Terms} from "../src/Records.sol";
import {Signatures} from "../src/Signatures.sol";
import {Consortium} from "./Consortium.sol";

contract MembersTest is Consortium {
    function setUp() public {
        found(2, "one");
    }

    function test_OnlyTheAdminAdmitsAndRevokes() public {
        next(HUB, Assay.NotAdmin.selector);
        assay.admit(STRANGER, "x", 1, "Acme");
        next(HUB, Assay.NotAdmin.selector);
        assay.revoke("asker");
    }

    function test_AMemberNeedsAnOrganisation() public {
        next(address(this), Members.BadLength.selector);
        assay.admit(STRANGER, "x", 1, "");
    }

    function test_AWithdrawnDatasetsNameCanBeUsedAgain() public {
        for (uint256 id = 11; id < 13; ++id) {
            next(provider(0), Datasets.DatasetNameTaken.selector);
            assay.register(bytes32(id), "readings", 0, Cost(LIMIT, LIMIT), Cost(7, 7));
            vm.prank(provider(0));
            assay.withdraw(bytes32(id == 11 ? 1 : id - 1));
            vm.prank(provider(0));
            assay.register(bytes32(id), "readings", 0, Cost(LIMIT, LIMIT), Cost(7, 7));
        }
        next(provider(0), Datasets.DatasetExists.selector);
        assay.register(bytes32(uint256(1)), "other", 0, Cost(LIMIT, LIMIT), Cost(0, 0));
    }

    function test_OnlyTheOwnerChangesAListingAndTheSpendingStays() public {
        opened(1);
        next(provider(1), Datasets.NotDatasetOwner.selector);
        assay.relist(bytes32(uint256(1)), "new");
        vm.prank(provider(0));
        assay.relist(bytes32(uint256(1)), "new");
        (, bytes32 listing,,) = assay.dataset(bytes32(uint256(1)));
        assert(listing == "new" && spent(0, 0) == COST);
    }

    function test_NamesAndAddressesAreUnique() public {
        next(address(this), Members.NameTaken.selector);
        assay.admit(STRANGER, "hub", 1, "Acme");
        assay.revoke("hub");
        next(address(this), Members.AddressTaken.selector);
        assay.admit(HUB, "other", 1, "Acme");
        next(address(this), Members.AddressTaken.selector);
        assay.admit(address(0), "nobody", 1, "Acme");
    }

    function test_TheAdminsRoleMovesInTwoSteps() public {
        assay.transferOwnership(HUB);
        assert(assay.owner() == address(this));
        next(ASKER, Assay.AdminNotOffered.selector);
        assay.acceptOwnership();
        vm.prank(HUB);
        assay.acceptOwnership();
        assert(assay.owner() == HUB);
        next(HUB, Assay.AdminRequired.selector);
        assay.renounceOwnership();
    }

    function test_ARevokedMemberCanDoNothingUntilAdmittedAgain() public {
        bytes memory proof = sign(50, Records.hashRotation(provider(0), provider(50), time));
        assay.revoke("0");
        next(provider(0), Members.NotMember.selector);
        assay.announce("", "");
        next(provider(0), Members.NotMember.selector);
        assay.rotate(provider(50), time, proof);
        next(provider(0), Members.NotMember.selector);
        assay.withdraw(bytes32(uint256(1)));
        open(draft(2), Members.NotMember.selector);
        assay.admit(provider(0), "0", 1, "Acme");
        opened(2);
    }

    function test_RotationNeedsTheNewKeysFreshSignature() public {
        bytes memory proof = sign(50, Records.hashRotation(provider(0), provider(50), time));
        next(provider(1), Members.BadRotation.selector);
        assay.rotate(provider(50), time, proof);
        next(provider(0), Members.AddressTaken.selector);
        assay.rotate(address(0), time, "");
        wait(1);
        next(provider(0), Signatures.SignatureExpired.selector);
        assay.rotate(provider(50), time - 1, proof);
    }

    function test_SeatsDatasetsAndStandingFollowARotation() public {
        Terms memory terms = opened(1);
        bytes memory proof = sign(50, Records.hashRotation(provider(0), provider(50), time));
        vm.prank(provider(0));
        assay.rotate(provider(50), time, proof);

        next(provider(0), Members.NotMember.selector);
        assay.withdraw(bytes32(uint256(1)));
        Block memory block_ = result(terms);
        bytes[] memory signed = votes(block_, 1);
        commit(50, terms, block_, signed, Blocks.NoQuorum.selector);
        signed[0] = sign(50, hasher.ofBlock(block_));
        commit(50, terms, block_, signed, 0);
        (address owner,,,) = assay.dataset(bytes32(uint256(1)));
        assert(owner == provider(50) && assay.member(owner).jobs == 1);
    }

    function test_AGrantIsRevokedForItsRequesterOnly() public {
        next(HUB, Members.MissingRole.selector);
        assay.revokeGrant("grant");
        vm.prank(ASKER);
        assay.revokeGrant("grant");
        assert(assay.grantRevoked(ASKER, "grant") && !assay.grantRevoked(HUB, "grant"));
    }

    function test_OnlyAProviderRegistersAndOnlyOnce() public {
        Cost memory none;
        next(STRANGER, Members.NotMember.selector);
        assay.register("id", "a", 0, none, none);
        next(HUB, Members.MissingRole.selector);
        assay.register("id", "a", 0, none, none);
        next(provider(0), Datasets.DatasetNameTaken.selector);
        assay.register("id", "readings", 0, none, none);
        next(provider(0), Datasets.DatasetExists.selector);
        assay.register(bytes32(uint256(2)), "a", 0, none, none);
        next(provider(0), Datasets.BudgetExceeded.selector);
        assay.register("id", "a", 0, none, Cost(0, 1));
        next(provider(0), Datasets.LimitTooHigh.selector);
        assay.register("id", "a", 0, Cost(2 ** 63, 0), none);
    }

    function test_OnlyTheOwnerChangesADataset() public {
        bytes32 id = bytes32(uint256(1));
        Cost memory none;
        next(provider(1), Datasets.NotDatasetOwner.selector);
        assay.append(id, 0, none, none);
        next(provider(1), Datasets.NotDatasetOwner.selector);
        assay.charge(id, 0, none);
        next(provider(1), Datasets.NotDatasetOwner.selector);
        assay.withdraw(id);
        next(provider(0), Datasets.UnknownBatch.selector);
        assay.charge(id, 1, none);
    }

    function testFuzz_AChargeStopsAtTheLimit(uint64 mu2, uint64 delta, bool small) public {
        if (small) (mu2, delta) = (mu2 % (2 * LIMIT), delta % (2 * LIMIT));
        bool fits = mu2 <= LIMIT && delta <= LIMIT;
        next(provider(0), fits ? bytes4(0) : Datasets.BudgetExceeded.selector);
        assay.charge(bytes32(uint256(1)), 0, Cost(mu2, delta));
        assert(spent(0, 0) == (fits ? mu2 : 0));
    }
}
